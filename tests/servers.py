"""Real servers on loopback, for the tests that need them."""

import json
import os
import secrets
import signal
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import psutil
from distributed import Client
from filelock import FileLock, Timeout
from helpers import BIN


def free_port():
    """From below the range that the system hands to clients, one of which could take it before its server does."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", 20_000 + secrets.randbelow(12_000))) as probe:
            return probe.getsockname()[1]


def wait_for(condition, seconds=60, pause=0.1):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if found := condition():
                return found
        time.sleep(pause)
    raise AssertionError(f"not within {seconds} s")


@contextmanager
def running(folder, *command, log, env=None, stop=signal.SIGTERM):
    """Run a command, then signal it and check that it takes all its processes with it."""
    with log.open("wb") as output:
        words = [str(BIN / command[0]), *map(str, command[1:])]
        process = psutil.Popen(words, cwd=folder, env=os.environ | (env or {}), stdout=output, stderr=subprocess.STDOUT)
    try:
        yield process
    except BaseException:
        print(log.read_text()[-6000:])
        raise
    finally:
        family = [process, *process.children(recursive=True)] if process.poll() is None else []
        if family:
            process.send_signal(stop)
        left = [p for p in psutil.wait_procs(family, timeout=40)[1] if p.status() != psutil.STATUS_ZOMBIE]
        for survivor in left:
            survivor.kill()
    assert not left


@contextmanager
def serving(folder, log, *command, env=None):
    port = free_port()
    with (
        running(folder, *(command or ("floodwall", "serve")), "--port", port, log=log, env=env) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client,
    ):
        wait_for(lambda: process.poll() is not None or client.get("/readyz").is_success)
        assert process.poll() is None
        client.process = process
        yield client


@contextmanager
def steady_load(client, body, most=50_000, pause=0.02):
    """Post on fresh connections, so that all workers are reached. Yields the list of (time, status, model)."""
    answers, stop = [], threading.Event()

    def send():
        while len(answers) < most and not stop.wait(pause):
            try:
                answer = client.post("/v1/score", json=body, headers={"Connection": "close"})
                answers.append((time.monotonic(), answer.status_code, answer.json().get("model")))
            except httpx.HTTPError as error:
                answers.append((time.monotonic(), repr(error), None))

    (thread := threading.Thread(target=send)).start()
    try:
        yield answers
    finally:
        stop.set()
        thread.join()


@contextmanager
def webhook(*refusals):
    """Yields its URL and the list of events that it has received. It first answers with each (status, headers)."""
    events, answers = [], iter(refusals)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            events.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            status, headers = next(answers, (200, {}))
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/hook", events
        server.shutdown()


@contextmanager
def cluster(folder):
    """Yields a client that only watches, and the workers' processes by name."""
    loopback = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    address = f"tcp://127.0.0.1:{(port := free_port())}"
    with ExitStack() as stack:
        stack.enter_context(
            running(folder, "dask", "scheduler", "--port", port, *loopback, log=folder / "scheduler.log")
        )
        worker = ("dask", "worker", address, "--no-nanny", "--nthreads", 1, *loopback)
        workers = {
            name: stack.enter_context(running(folder, *worker, "--name", name, log=folder / f"{name}.log"))
            for name in ("first", "second")
        }
        client = stack.enter_context(Client(address, timeout=60, set_as_default=False))
        client.wait_for_workers(2, 60)
        yield client, workers


def stage_process(parent, name, seconds=120):
    """Wait until a descendant runs that stage."""

    def find():
        with suppress(psutil.Error):
            return next((one for one in parent.children(True) if one.cmdline()[-2:] == ["stage", name]), None)

    return wait_for(find, seconds)


def is_locked(workspace):
    with suppress(Timeout), FileLock(workspace / ".floodwall/run.lock", timeout=0):
        return False
    return True


def workers_of(client):
    return [one for one in client.process.children(True) if any("worker" in word for word in one.cmdline()[:3])]
