"""Ingest and bulk scoring on a real Dask scheduler, with two worker processes."""

import shutil
import socket
import subprocess

import numpy as np
import polars as pl
import pytest
from helpers import BIN, as_cic, call, floodwall, set_params, simulated
from servers import cluster, free_port, wait_for

from floodwall.support import cluster as spreading
from floodwall.support.errors import InputError, RunError


def ingested(workspace):
    return {path.name: path.read_bytes() for path in (workspace / "build/ingested").iterdir()}


def test_the_results_equal_the_local_ones_even_when_a_worker_is_killed(workspace, tmp_path):
    rng, records = np.random.default_rng(0), simulated()
    rows = records[rng.integers(records.height, size=450_000)]
    rows = as_cic(rows.with_columns(pl.col("duration") * rng.integers(1000, 1006, rows.height) / 1000))
    (data := workspace / "data").mkdir()
    rows.head(250_000).with_columns(Note=pl.lit("x" * 100)).write_csv(data / "large.csv")
    rows.write_parquet(data / "large.parquet")
    set_params(workspace, data={"source": "data", "max_family_rows": 2000, "max_broken_share": 0.5})
    floodwall(workspace, "stage", "ingest")
    floodwall(workspace, "score", "data/large.csv", "-o", "local.csv")
    local = ingested(workspace)
    shutil.rmtree(workspace / "build/ingested")

    with cluster(tmp_path) as (client, workers):
        set_params(workspace, dask={"scheduler": client.scheduler.address})
        assert "on 2 Dask workers" in floodwall(workspace, "score", "data/large.csv", "-o", "spread.csv").stderr
        assert (workspace / "spread.csv").read_bytes() == (workspace / "local.csv").read_bytes()

        with subprocess.Popen([BIN / "dvc", "repro", "--single-item", "ingest"], cwd=workspace) as run:
            (busy, *_) = wait_for(lambda: [at for at, tasks in client.processing().items() if tasks], pause=0.005)
            workers[client.scheduler_info()["workers"][busy]["name"]].kill()
        assert run.returncode == 0 and len(client.nthreads()) == 1
        assert ingested(workspace) == local

        (data / "odd.csv").write_text(rows.head(9).with_columns(Label=pl.lit("Gremlin")).write_csv())
        assert '"Gremlin"' in floodwall(workspace, "stage", "ingest", expect=2).stderr

        # A worker's own TimeoutError is no reason to wait on.
        with pytest.raises(RunError, match="TimeoutError"):
            list(spreading.spread(client.scheduler.address, exec, ["raise TimeoutError"]))


def test_with_no_address_dask_is_not_even_loaded(workspace):
    probe = "import sys, floodwall.pipeline.stages.ingest as i; i.run(i.Workspace.find()); print(*sys.modules)"
    assert not {"dask", "distributed"} & set(call(workspace, "python", "-c", probe).stdout.split())


def test_a_scheduler_that_is_down_or_a_port_that_is_none_is_named(monkeypatch):
    monkeypatch.setattr(spreading, "CONNECT_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for port in (free_port(), silent.getsockname()[1]):
            with pytest.raises(InputError, match=r"no scheduler answers at dask.scheduler"):
                list(spreading.spread(f"tcp://127.0.0.1:{port}", abs, [1]))
