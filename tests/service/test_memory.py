"""Bodies that unpack to far more than they are, against a service with a cap on its memory."""

import gzip
import io
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import BIN, as_cic, call, copy_workspace, set_params, simulated
from servers import serving, workers_of

from floodwall.records.schema import CORE

pytestmark = [pytest.mark.xdist_group("memory"), pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")]

CAP_MB = 700
CIC = as_cic(simulated())


def one_cell_lines():
    return gzip.compress(CIC.clear().write_csv().encode() + b"1\n" * 2_000_000)


def repeated(rows, **more):
    return pa.table({name: np.ones(rows, np.int8) for name in CORE} | more)


def with_a_long_label(rows=50_000):
    return repeated(rows, Label=pa.DictionaryArray.from_arrays(np.zeros(rows, np.int8), ["x" * 50_000]))


def as_parquet(table, typed=False):
    pq.write_table(table, file := io.BytesIO(), compression="zstd", store_schema=typed, row_group_size=len(table))
    return file.getvalue()


def as_arrow(table):
    with pa.ipc.new_stream(
        file := io.BytesIO(), table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")
    ) as out:
        out.write_table(table)
    return file.getvalue()


BODIES = {
    "one-cell lines": one_cell_lines,
    "a long value in Parquet": lambda: as_parquet(with_a_long_label()),
    "a long category in Parquet": lambda: as_parquet(with_a_long_label(), typed=True),
    "a long value in Arrow": lambda: as_arrow(with_a_long_label()),
}


def peak_mb(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


@pytest.fixture(scope="module")
def client(trained, tmp_path_factory):
    home = copy_workspace(trained, tmp_path_factory.mktemp("memory") / "workspace")
    set_params(home, serve={"workers": 1, "max_memory_mb": CAP_MB})
    with serving(home, home / "serve.log") as client:
        client.post("/v1/score", content=CIC.write_csv()).raise_for_status()
        (worker,) = workers_of(client)
        at_rest = peak_mb(worker.pid)
        client.grown_mb = lambda: peak_mb(worker.pid) - at_rest
        yield client


@pytest.mark.parametrize("case", BODIES)
def test_a_few_kilobytes_stay_under_the_cap(client, case):
    assert len(body := BODIES[case]()) < 50_000
    assert client.post("/v1/score", content=body).status_code == 200
    assert client.grown_mb() < CAP_MB


def test_a_dozen_at_once_stay_under_it_together_and_small_ones_pass(client):
    body = as_parquet(repeated(2_000_000))
    with ThreadPoolExecutor(12) as callers:
        statuses = callers.map(lambda _: client.post("/v1/score", content=body).status_code, range(12))
        assert client.post("/v1/score", json={"records": CIC.head(1).to_dicts()}).is_success
        assert {200} <= set(statuses) <= {200, 429}
    assert client.grown_mb() < CAP_MB


def test_one_that_could_never_fit_is_told_so(client):
    answer = client.post("/v1/score", content=gzip.compress(b"0" * (1 << 20)) * CAP_MB)
    assert answer.status_code == 413 and f"{CAP_MB} MB of memory" in answer.json()["error"]
    assert client.grown_mb() < CAP_MB


@pytest.mark.parametrize("case", BODIES)
def test_inspect_stays_under_it_too(tmp_path, case):
    (tmp_path / "body").write_bytes(BODIES[case]())
    # From a small process, since a child's peak starts at its parent's size.
    probe = (
        "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); print(r.getrusage(-1).ru_maxrss)"
    )
    said = call(tmp_path, "python", "-c", probe, BIN / "floodwall", "inspect", "body").stdout
    assert int(said.split()[-1]) / 1024 < CAP_MB
