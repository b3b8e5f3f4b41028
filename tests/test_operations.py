"""The whole loop, with a real service, a real Prefect server and real DVC."""

import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest
from helpers import champion, floodwall, floodwall_json, new_workspace, read, set_params
from prefect.client.base import PrefectHttpxSyncClient
from servers import cluster, free_port, running, serving, steady_load, wait_for, webhook

HOLD = """
import sys
from floodwall.pipeline.exclusive import Workspace, exclusive_run
with exclusive_run(Workspace.find()):
    sys.stdin.read()
"""
NEVER = "0 0 29 2 *"


@contextmanager
def scheduled(workspace, hook, stop=signal.SIGTERM, train_cron=NEVER, monitor_cron=NEVER, command="floodwall"):
    port = free_port()
    crons = {"train_cron": train_cron, "monitor_cron": monitor_cron}
    set_params(workspace, operations={"prefect_port": port, "webhook": hook, **crons})
    env = {"PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    with (
        running(workspace, command, "schedule", log=workspace / "schedule.log", env=env, stop=stop),
        # Prefect's own client, which tries again when the server's SQLite is busy.
        PrefectHttpxSyncClient(base_url=f"http://127.0.0.1:{port}/api", timeout=60, trust_env=False) as prefect,
    ):
        wait_for(lambda: len(prefect.post("/deployments/filter").json()) == 2, 200)
        yield prefect


def run_now(prefect, flow):
    """What the Run button does. Returns the run's final state and its tasks' names."""
    (deployment,) = prefect.post("/deployments/filter", json={"flows": {"name": {"like_": flow}}}).json()
    run = prefect.post(f"/deployments/{deployment['id']}/create_flow_run", json={}).json()["id"]
    ended = ("COMPLETED", "FAILED", "CRASHED")
    state = wait_for(lambda: (kind := prefect.get(f"/flow_runs/{run}").json()["state_type"]) in ended and kind, 300)
    return state, [
        task["name"] for task in prefect.post("/task_runs/filter", json={"flow_runs": {"id": {"any_": [run]}}}).json()
    ]


def of(events, kind):
    return [event for event in events if event["event"] == kind]


@pytest.mark.xdist_group("loop")
def test_drift_retraining_promotion_and_rollback_under_load(data, tmp_path):
    workspace = tmp_path / "edge"
    shutil.copytree(data / "flows/cicddos2019", workspace / "data/lab")
    new_workspace(workspace, "--data", workspace / "data")
    set_params(workspace, data={"max_family_rows": 8000}, controls={"gan_seeds": 0})
    floodwall(workspace, "run")
    first = champion(workspace)
    friday = data / "flows/cicids2017/friday_ddos_85col_5000.csv"
    is_ddos = pl.read_csv(friday, infer_schema=False)["Label"].to_numpy() == "DDoS"
    one = {"records": pl.read_parquet(data / "flows/cicddos2019/Syn-testing.parquet").head(1).to_dicts()}

    def flagged_on_friday():
        unlabelled = pl.read_csv(friday, infer_schema=False).drop("Label").write_csv()
        answer = service.post("/v1/score", content=unlabelled, headers={"Content-Type": "text/csv"}).json()
        flagged = np.array(answer["verdicts"]) == "attack"
        return flagged[is_ddos].mean(), flagged[~is_ddos].mean()

    with serving(workspace, tmp_path / "serve.log") as service, steady_load(service, one, pause=0.1) as answers:
        with webhook() as (hook, events):
            with scheduled(workspace, hook, monitor_cron="* * * * * */20") as prefect:
                recall, fpr = flagged_on_friday()
                assert recall < 0.9 or fpr > 0.05
                (told, *_) = wait_for(lambda: of(events, "drift"), 120)
                assert "no new labelled data" in told["text"] and not told["retraining"]
                assert "Act: traffic has drifted" in (workspace / told["report"]).read_text()

                shutil.copytree(data / "flows/cicids2017", tmp_path / "new")
                (tmp_path / "new").rename(workspace / "data/campus")
                (promoted,) = wait_for(lambda: of(events, "promoted") or of(events, "gate_failed"), 400)
                second = champion(workspace)
                assert promoted.get("model") == second != first
                wait_for(lambda: [model for _, _, model in answers[-15:]] == [second] * 15, 10)
                recall, fpr = flagged_on_friday()
                assert recall > 0.99 and fpr < 0.02

                tasks = {task["name"] for task in prefect.post("/task_runs/filter").json()}
                assert {
                    "validate",
                    "select",
                    "generate",
                    "hybrid",
                    "train@boosted",
                    "gate",
                    "promote",
                    "package",
                } <= tasks
                (table,) = prefect.post("/artifacts/filter").json()
                assert table["key"] == "gates" and "Adv-9 recall" in table["data"]

            assert "is the new champion" in read(workspace, "registry/decision.json")["decision"]
            floodwall(workspace, "rollback")
            wait_for(lambda: [model for _, _, model in answers[-15:]] == [first] * 15, 10)
        assert {status for _, status, _ in answers} == {200}
    assert floodwall_json(workspace, "models")["champion"] == first


@pytest.mark.xdist_group("service")
def test_unchanged_data_is_a_no_op_and_scrambled_labels_read_on_dask_leave_the_champion(workspace, installed):
    before = read(workspace, "registry/champion.json")
    with webhook() as (hook, events), scheduled(workspace, hook, stop=signal.SIGINT, command=installed) as prefect:
        assert run_now(prefect, "training") == ("COMPLETED", [])

        records = pl.read_parquet(workspace / "build/simulated/records.parquet")
        for source, rows in (
            ("good", records),
            ("bad", records.with_columns(pl.col("label").shuffle(0), pl.col("duration") + 1)),
        ):
            (workspace / "data" / source).mkdir(parents=True)
            rows.filter(pl.col("fwd_packets") > 1).write_parquet(workspace / "data" / source / "records.parquet")
        set_params(workspace, data={"source": "data"}, controls={"gan_seeds": 0})
        with subprocess.Popen([sys.executable, "-c", HOLD], cwd=workspace, stdin=subprocess.PIPE):
            wait_for((workspace / ".floodwall/run.json").exists)
            assert run_now(prefect, "training") == ("COMPLETED", [])  # it leaves the workspace to the run that has it
        with cluster(workspace.parent) as (client, _):
            set_params(workspace, dask={"scheduler": client.scheduler.address})
            assert run_now(prefect, "training")[0] == "FAILED"
    assert "on 2 Dask workers" in (workspace / "schedule.log").read_text()
    assert [event["event"] for event in events] == ["gate_failed"]
    assert read(workspace, "registry/champion.json") == before


def test_a_bad_cron_is_named(workspace):
    set_params(workspace, operations={"train_cron": "nightly"})
    assert "operations.train_cron" in floodwall(workspace, "schedule", expect=2).stderr
