"""Ten minutes of good and bad requests, with promotions and rollbacks: no 5xx, no wrong score, flat memory."""

import gzip
import io
import json
import shutil
import threading
from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.load import drive, post
from benchmarks.rig import FLOODWALL, Rig, resident, served
from experiments.lab import Table, table
from floodwall.pipeline.artifacts import BASELINE
from floodwall.pipeline.scaffold import create
from floodwall.records.schema import CORE
from floodwall.runtime.bundle import RECORD_MODEL, Bundle
from floodwall.runtime.registry import Registry
from floodwall.runtime.session import session
from floodwall.support.progress import track

ROUNDS, SECONDS, CONNECTIONS = 40, 15, 8
MAX_GROWTH = 1.1  # from the second quarter to the last; the first fills caches


class Case(NamedTuple):
    request: bytes
    status: int
    rows: pl.DataFrame | None = None


def _as_json(rows: pl.DataFrame) -> bytes:
    return b'{"records":%b}' % rows.write_json().encode()


def _cases(records: pl.DataFrame) -> list[Case]:
    rng, cases = np.random.default_rng(0), []

    def some(count: int) -> pl.DataFrame:
        return records[rng.integers(records.height, size=count)]

    def add(body: bytes, media: str, status: int = 200, rows: pl.DataFrame | None = None) -> None:
        cases.append(Case(post("/v1/score", body, media), status, rows))

    for _ in range(10):
        for count in (*[1] * 20, 2, 7, 50, 3000):
            add(_as_json(rows := some(count)), "application/json", rows=rows)
        rows = some(40).with_columns(pl.when(pl.int_range(pl.len()) % 3 > 0).then("duration"))
        add(_as_json(rows), "application/json", rows=rows)
        add((rows := some(2000)).write_csv().encode(), "text/csv", rows=rows)
        add(gzip.compress((rows := some(300)).write_csv(separator=";").encode()), "text/csv", rows=rows)
        add((rows := some(10_000)).write_ipc_stream(None).getvalue(), "application/octet-stream", rows=rows)
        (rows := some(5000)).write_parquet(parquet := io.BytesIO())
        add(parquet.getvalue(), "application/vnd.apache.parquet", rows=rows)

        add(parquet.getvalue()[: rng.integers(10, 9000)], "application/vnd.apache.parquet", 400)
        add(_as_json(some(3))[: rng.integers(1, 500)], "application/json", 400)
        add(_as_json(some(3).drop(str(rng.choice(CORE)))), "application/json", 400)
        add(rng.bytes(5000), "text/csv", 400)
        add(b"", "application/json", 400)
        add(b"<records/>", "application/xml", 415)
    return cases


def run(rig: Rig) -> list[Table]:
    workspace, first = create(rig.scratch / "serving", None), Registry.of(rig.workspace).champion()
    shutil.copytree(Registry.of(rig.workspace).home, Registry.of(workspace).home)
    other = rig.artifacts.graph(f"models/{BASELINE}/model")
    second = Bundle(first.manifest, first.graphs | {RECORD_MODEL: other})
    Registry.of(workspace).store(second, rig.artifacts.path("gated/reference.parquet"))
    cases = _cases(rig.artifacts.table("ingested/test").select(CORE))

    expected = {}  # straight from ONNX Runtime, with none of the service's own code
    for bundle in (first, second):
        plain = session(bundle.graphs[RECORD_MODEL])
        for at, case in enumerate(cases):
            if case.rows is not None:
                x = case.rows.select(bundle.manifest.features).to_numpy()
                expected[bundle.version, at] = np.where(np.isnan(x).any(axis=1), np.nan, plain(x).clip(0, 1))
    statuses, models, wrong = Counter[int](), Counter[str](), Counter[str]()

    def check(which: int, status: int, body: bytes) -> None:
        statuses[status] += 1
        wrong["status"] += status != cases[which].status
        if status == 200 == cases[which].status:
            answer = json.loads(body)
            models[answer["model"]] += 1
            scores = np.array(answer["scores"], np.float32)
            wrong["scores"] += not np.array_equal(scores, expected[answer["model"], which], equal_nan=True)

    def switch() -> None:
        if Registry.of(workspace).current() == first.version:
            Registry.of(workspace).promote(second.version)
        else:
            Registry.of(workspace).rollback()

    memory, seconds = [], max(SECONDS * rig.size, 1.5)
    with served([*FLOODWALL, "serve"], workspace.root, rig.scratch / "soak.log") as (port, server):
        for _ in track(range(ROUNDS), "Soaking", "round"):
            (switching := threading.Timer(seconds / 4, switch)).start()
            drive(port, [case.request for case in cases], seconds, CONNECTIONS, check)
            switching.join()
            memory.append(resident(server))

    _, early, _, late = np.median(np.reshape(memory, (4, -1)), axis=1)
    failed = sum(count for status, count in statuses.items() if status >= 500)
    rig.require(not wrong.total() and len(models) == 2, "the right answer to every request, from both models")
    rig.require(late <= MAX_GROWTH * early, "flat memory")
    headings = ("Requests", "Refused", "Switches", "5xx", "Wrong status", "Wrong scores", "MB, second quarter", "Last")
    counts = [statuses.total(), statuses.total() - statuses[200], ROUNDS, failed, wrong["status"], wrong["scores"]]
    return [table(f"{ROUNDS * seconds / 60:g} minutes of mixed requests", headings, [[*counts, early, late]])]
