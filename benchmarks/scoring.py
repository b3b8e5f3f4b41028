"""Scoring in memory, from a file and over HTTP, beside the paper's forest."""

import json
import pickle
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl

from benchmarks.forest import paper_forest
from benchmarks.inputs import varied, write_csv
from benchmarks.load import Pace, drive, post
from benchmarks.rig import FLOODWALL, PEERS, Race, Rig, cost, in_turns, seconds_of, served
from floodwall.records.columns import columns_of, matrix
from floodwall.records.schema import COLUMNS, CORE
from floodwall.runtime.registry import Registry
from floodwall.runtime.scorer import judge
from floodwall.service.answers import ARROW_STREAM
from floodwall.sources.tables.reader import to_batch
from floodwall.sources.tables.table import Table
from floodwall.support.files import read_json

CONNECTIONS = {"one": 16, "many": 6}
CARRIED = (" Source IP", " Source Port", " Destination IP", " Destination Port", " Protocol", " Timestamp")
ENGINES = {"sklearn": "scikit-learn", "onnx": "ONNX Runtime"}


def _test_rows(rig: Rig, rows: int) -> pl.DataFrame:
    return rig.artifacts.table("ingested/test").select(CORE).sample(rows, with_replacement=True, seed=0)


def batch(rig: Rig) -> Iterator[Race]:
    folder, bundle, rows = paper_forest(rig), Registry.of(rig.workspace).champion(), 65_536
    columns, features = columns_of(_test_rows(rig, rows)), list(read_json(folder / "features.json"))
    forest, options = pickle.loads((folder / "forest.pkl").read_bytes()), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "forest.onnx", options)
    plain = onnxruntime.InferenceSession(bundle.model.graph, options)
    work: dict[str, Callable[[], object]] = {
        "ours": lambda: judge(bundle, to_batch(Table("rows", CORE, columns)), parallel=False),
        "sklearn": lambda: forest.predict_proba(matrix(columns, features)),
        "onnx": lambda: session.run(None, {"x": matrix(columns, features)}),
        "plain": lambda: plain.run(None, {plain.get_inputs()[0].name: matrix(columns, bundle.model.features)}),
    }
    seconds = in_turns([partial(seconds_of, one) for one in work.values()], 15)
    taken = dict(zip(work, seconds / rows * 1e6, strict=True))
    ours, faster = taken["ours"], min(ENGINES, key=taken.__getitem__)
    for peer, side, must in (
        (f"The forest in {ENGINES[faster]}", faster, 10),
        ("The same champion in plain ONNX Runtime", "plain", None),
    ):
        shown = [f"{taken[one]:.2f} µs a row" for one in ("ours", side)]
        yield Race("Batch scoring, one core", peer, shown[0], shown[1], taken[side] / ours, must)


def file(rig: Rig) -> Iterator[Race]:
    rows, folder = rig.scaled(2_000_000), paper_forest(rig)
    source = write_csv(
        rig.scratch / "rows.csv", varied(rig.artifacts.table("ingested/test"), rows, np.random.default_rng(0))
    )
    forest = [sys.executable, PEERS / "score.py", folder, source]
    reading = [sys.executable, PEERS / "reading.py", source, *(f" {COLUMNS[name].title}" for name in CORE), *CARRIED]
    as_csv, as_parquet = rig.scratch / "verdicts.csv", rig.scratch / "verdicts.parquet"

    def race(kind: str, output: Path, peer: str, command: Sequence[object], must: float) -> Race:
        measures = (lambda: rig.floodwall("score", source, "-o", output).seconds, lambda: cost(command, folder).seconds)
        ours, theirs = in_turns(measures, 3)
        work = f"`score`, {rows:,} CSV rows to {kind}"
        return Race(work, peer, f"{ours:.1f} s", f"{theirs:.1f} s", theirs / ours, must)

    yield race("CSV", as_csv, "pandas and the forest", [*forest, as_csv], 3)
    yield race("Parquet", as_parquet, "pandas and the forest", [*forest, as_parquet], 3)
    yield race("Parquet", as_parquet, "Polars, which only reads the columns", reading, 1 / 1.5)
    source.unlink()


def _shown(pace: Pace) -> str:
    return f"{pace.per_second:,.0f} a second, p99 {pace.p99_ms:,.0f} ms"


def _http_race(rig: Rig, work: str, engine: str, must: float, sides: Sequence[Callable[[], Pace]]) -> Race:
    """The first side is Floodwall, and the rest are the peer's APIs."""
    in_turns(sides, 1)  # to warm them
    ours, *others = (Pace(*side) for side in in_turns(sides, 7))
    theirs, peer = max(others), f"Stock BentoML, JSON, {ENGINES[engine]}"
    rig.require(ours.p99_ms < theirs.p99_ms, f"a lower p99 for {work} than {peer}")
    return Race(f"HTTP, {work}", peer, _shown(ours), _shown(theirs), ours.per_second / theirs.per_second, must)


def http(rig: Rig) -> Iterator[Race]:
    seconds, many = max(1.5 * rig.size, 0.2), _test_rows(rig, 10_000)
    bodies = {
        "one": [json.dumps({"records": [record]}).encode() for record in many.head(500).to_dicts()],
        "many": [b'{"records":%b}' % many.write_json().encode()],
    }
    requests = {kind: [post("/v1/score", body) for body in bodies[kind]] for kind in bodies}
    as_arrow = [post("/v1/score", many.write_ipc_stream(None).getvalue(), ARROW_STREAM, ARROW_STREAM)]
    shutil.copy(PEERS / "service.py", folder := paper_forest(rig))
    stock = [sys.executable, "-m", "bentoml", "serve", "service:Forest"]
    with (
        served([*FLOODWALL, "serve"], rig.workspace.root, rig.scratch / "ours.log") as (our_port, _),
        served(stock, folder, rig.scratch / "theirs.log") as (their_port, _),
    ):
        for work, ours, kind, engine, must in (
            ("one record", requests["one"], "one", "sklearn", 5),
            ("one record", requests["one"], "one", "onnx", 3),
            ("10,000 records as Arrow", as_arrow, "many", "sklearn", 10),
            ("10,000 records as JSON", requests["many"], "many", "sklearn", 5),
        ):
            theirs = ([post(f"/{engine}_{api}", body) for body in bodies[kind]] for api in ("sync", "async"))
            loads = [(our_port, ours), *((their_port, each) for each in theirs)]
            sides = [partial(drive, port, sent, seconds, CONNECTIONS[kind]) for port, sent in loads]
            yield _http_race(rig, work, engine, must, sides)
