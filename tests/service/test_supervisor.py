"""The service's processes, when some of them die."""

import shutil
import socket

import psutil
import pytest
from circus.client import CircusClient
from circus.exc import CallError
from helpers import as_cic, champion, set_params, simulated
from servers import serving, wait_for, workers_of

ONE = {"records": as_cic(simulated()).head(1).to_dicts()}


@pytest.fixture
def client(workspace):
    set_params(workspace, serve={"workers": 1})
    with serving(workspace, workspace / "serve.log") as client:
        client.timeout = 5
        yield client


def metric(client, name):
    return sum(float(line.split()[-1]) for line in client.get("/metrics").text.splitlines() if line.startswith(name))


def test_metrics_outlast_a_second_service_and_forget_a_dead_worker(client, workspace):
    client.post("/v1/score", json=ONE)
    with serving(workspace, workspace / "second.log"):
        assert metric(client, "floodwall_records_total") == 1
    workers_of(client)[0].kill()
    wait_for(lambda: client.get("/readyz").is_success)
    assert metric(client, "floodwall_model{") == metric(client, "floodwall_records_total") == 1


def test_a_worker_with_no_registry_says_so_and_recovers(client, workspace):
    moved = shutil.move(workspace / "registry", workspace / "moved")
    workers_of(client)[0].kill()
    wait_for(lambda: client.get("/readyz").status_code == 503, 40)
    assert client.get("/livez").is_success and client.post("/v1/score", json=ONE).status_code == 503
    shutil.move(moved, workspace / "registry")
    assert wait_for(lambda: client.post("/v1/score", json=ONE).json().get("model")) == champion(workspace)


def test_the_supervisor_takes_no_commands_and_its_workers_end_with_it(client):
    listening = {one.laddr.port for one in client.process.net_connections() if one.status == psutil.CONN_LISTEN}
    for port in listening - {client.base_url.port}:
        caller = CircusClient(endpoint=f"tcp://127.0.0.1:{port}", timeout=1)
        caller.socket.sndtimeo = 1000  # once it has been turned away, sending would wait for ever
        with pytest.raises(CallError, match=r"Timed out|temporarily unavailable"):
            caller.send_message("list")
        caller.stop()
    workers = workers_of(client)
    client.process.kill()
    try:
        wait_for(lambda: socket.socket().connect_ex(("127.0.0.1", client.base_url.port)), 10)
    finally:
        for worker in filter(psutil.Process.is_running, workers):
            worker.kill()
