"""The real service, over HTTP."""

import gzip
import io
import json
import pickle
import shutil
import socket
import sys
import time
from contextlib import ExitStack
from importlib.metadata import version

import bentoml
import jsonschema
import numpy as np
import polars as pl
import pytest
from helpers import (
    ROOT,
    as_cic,
    call,
    champion,
    copy_workspace,
    floodwall,
    floodwall_json,
    pip,
    promote,
    read,
    set_params,
    simulated,
)
from servers import serving, steady_load, wait_for

from benchmarks import load
from floodwall.monitoring.log import latest
from floodwall.runtime.registry import Registry
from floodwall.service.access import admits
from floodwall.workspace.folder import Workspace

pytestmark = pytest.mark.xdist_group("service")

CIC = as_cic(simulated(seed=9))
ONE = {"records": CIC.head(1).to_dicts()}


def packed(frame, method, **options):
    getattr(frame, method)(file := io.BytesIO(), **options)
    return file.getvalue()


@pytest.fixture(scope="module")
def home(trained, tmp_path_factory):
    folder = copy_workspace(trained, tmp_path_factory.mktemp("service") / "a workspace")
    set_params(folder, serve={"max_body_mb": 20, "max_rows": 50_000, "max_large_requests": 1, "max_requests": 5})
    return folder


@pytest.fixture(scope="module")
def client(home):
    with serving(home, home / "serve.log") as client:
        yield client


@pytest.fixture(scope="module")
def expected(home):
    CIC.write_csv(home / "in.csv")
    floodwall(home, "score", "in.csv", "-o", "out.parquet")
    return pl.read_parquet(home / "out.parquet")


def post(client, body, media="application/json", **headers):
    return client.post("/v1/score", content=body, headers={"Content-Type": media, **headers})


AS_JSON = json.dumps({"records": CIC.to_dicts()}).encode()
BODIES = {
    "json": (AS_JSON, "application/json"),
    "json as text": (json.dumps({"records": CIC.cast(pl.String).to_dicts()}), "application/json; charset=utf-8"),
    "json with awkward strings": (AS_JSON.replace(b'"Label"', b'"Note": "}, {", "Label"'), "application/json"),
    "json gzipped": (gzip.compress(AS_JSON), "application/json"),
    "json in two spellings": (AS_JSON.replace(b'"Flow Duration"', b'"duration"', 5), "application/json"),
    "csv": (CIC.write_csv(), "text/csv"),
    "csv from a spreadsheet": ("\ufeffTitle\r\n" + CIC.write_csv(separator=";", decimal_comma=True), "text/csv"),
    "parquet": (packed(CIC, "write_parquet"), "application/vnd.apache.parquet"),
    "arrow stream": (packed(CIC, "write_ipc_stream"), "application/vnd.apache.arrow.stream"),
    "arrow file": (packed(CIC, "write_ipc", compression="lz4"), "application/vnd.apache.arrow.file"),
}


@pytest.mark.parametrize("form", BODIES)
def test_scores_equal_the_command_lines(client, home, expected, form):
    answer = post(client, *BODIES[form]).json()
    assert answer["model"] == champion(home)
    assert answer["verdicts"] == expected["verdict"].to_list()
    np.testing.assert_array_equal(np.float32(answer["scores"]), expected["score"])


def test_one_record_and_an_answer_in_arrow(client, expected):
    assert np.float32(client.post("/v1/score", json=ONE).json()["scores"]).tolist() == [expected["score"][0]]
    answer = post(client, AS_JSON, Accept="application/vnd.apache.arrow.stream")
    assert pl.read_ipc_stream(answer.content).equals(expected.select("score", "verdict", "reason"))


def test_requests_that_arrive_together_each_get_their_own_answer(client, expected):
    def body(at):
        records = CIC.slice(at, at % 3 + 1).to_dicts()
        records[0]["Flow Duration"] = {0: -1, 1: str(records[0]["Flow Duration"])}.get(
            at % 7, records[0]["Flow Duration"]
        )
        return json.dumps({"records": records}).encode()

    def check(at, status, content):
        wanted = expected["score"].slice(at, at % 3 + 1).to_numpy().copy()
        wanted[0] = wanted[0] if at % 7 else np.nan
        answer = json.loads(content)
        np.testing.assert_array_equal(np.array(answer["scores"], np.float32), wanted)
        assert [fault["row"] for fault in answer["invalid"]] == [0] * (at % 7 == 0)

    assert (
        load.drive(
            client.base_url.port, [load.post("/v1/score", body(at)) for at in range(200)], 1.5, 24, check
        ).requests
        > 50
    )


@pytest.mark.parametrize("bad", [None, "soon", "64,000", -1, float("nan"), 10**400, [1], {"a": 1}, True])
def test_one_bad_record_is_marked_and_the_rest_are_scored(client, expected, bad):
    records = CIC.head(3).to_dicts()
    records[1]["Flow Duration"] = bad
    assert post(client, json.dumps({"records": records})).json()["verdicts"][1] == "invalid"
    answer = post(client, json.dumps({"records": [*records, 7]})).json()
    assert answer["verdicts"] == [expected["verdict"][0], "invalid", expected["verdict"][2], "invalid"]
    assert answer["scores"][1] is None
    assert answer["invalid"][0]["row"] == 1 and "Flow Duration" in answer["invalid"][0]["reason"]


ZEROS = pl.DataFrame({name: np.zeros(200_000) for name in CIC.columns})
REFUSED = {
    "a missing column": (CIC.drop("Fwd IAT Std").write_csv(), "text/csv", 400, '"Fwd IAT Std"'),
    "no records": (b'{"rows": []}', "application/json", 400, '"records"'),
    "empty records": (b'{"records": []}', "application/json", 400, '"records"'),
    "a URL": (b'{"records": "http://127.0.0.1:9/flows.csv"}', "application/json", 400, '"records"'),
    "cut JSON": (AS_JSON[:-9], "application/json", 400, "not valid JSON"),
    "deep JSON": (b"[" * 100_000, "application/json", 400, "not valid JSON"),
    "nothing": (b"", "text/csv", 400, "empty"),
    "cut Parquet": (BODIES["parquet"][0][:-50], "application/vnd.apache.parquet", 400, "damaged"),
    "cut Arrow": (BODIES["arrow stream"][0][:5000], "application/vnd.apache.arrow.stream", 400, "damaged"),
    "a pickle": (pickle.dumps(ONE), "application/vnd.bentoml+pickle", 415, "Content-Type"),
    "too many bytes": (b"0" * (21 << 20), "text/csv", 413, "20 MB"),
    "too many bytes unpacked": (gzip.compress(b"0" * (21 << 20)), "text/csv", 413, "20 MB"),
    "too many bytes in Arrow": (packed(ZEROS, "write_ipc", compression="zstd"), "application/x-arrow", 413, "20 MB"),
    "too much that is no record": (
        gzip.compress(b'{"records":[' + b"0," * (5 << 20) + b"0]}"),
        "application/json",
        413,
        "8 MB",
    ),
    "too many rows": (packed(ZEROS.head(50_001), "write_parquet"), "application/x-parquet", 413, "50,000 records"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_bad_requests_are_told_why(client, case):
    body, media, status, words = REFUSED[case]
    answer = post(client, body, media)
    assert answer.status_code == status
    assert words in answer.json()["error"]


@pytest.mark.parametrize("form", ["json", "csv", "parquet", "arrow stream", "arrow file", "json gzipped"])
def test_damage_never_gives_a_500(client, form):
    rng, (body, media) = np.random.default_rng(0), BODIES[form]
    body = np.frombuffer(body if isinstance(body, bytes) else body.encode(), np.uint8)
    for _ in range(25):
        damaged = body.copy()
        damaged[rng.integers(-2000, 2000, 3)] = rng.integers(0, 256, 3)
        assert post(client, damaged.tobytes(), media).status_code in (200, 400, 413)


def test_trickling_uploads_keep_no_large_request_waiting(client):
    head = f"POST /v1/score HTTP/1.1\r\nHost: here\r\nContent-Length: {18 << 20}\r\n\r\nFlow".encode()
    large = pl.concat([CIC] * 15).with_columns(Notes=pl.lit("x" * 250)).write_csv()
    with ExitStack() as stack:
        for _ in range(20):
            stack.enter_context(socket.create_connection(("127.0.0.1", client.base_url.port))).sendall(head)
        assert 16 << 20 < len(large) < 20 << 20
        assert len(post(client, large, "text/csv").json()["verdicts"]) == 15 * CIC.height


def test_ordinary_large_requests_side_by_side_all_fit_in_the_default_memory(client):
    body = json.dumps({"records": CIC.to_dicts() * 3}).encode()
    statuses = set()
    load.drive(client.base_url.port, [load.post("/v1/score", body)], 2, 5, lambda at, status, _: statuses.add(status))
    assert len(body) > 4 << 20 and statuses == {200}


def test_bentomls_own_client_scores_records(client, expected):
    with bentoml.SyncHTTPClient(str(client.base_url)) as theirs:
        assert theirs.score(records=CIC.head(50).to_dicts())["verdicts"] == expected["verdict"].head(50).to_list()


def test_the_openapi_document_is_true_and_bentomls_own_pages_are_off(client):
    spec = client.get("/openapi.json").json()
    schemas = spec["components"]["schemas"]
    (example,) = schemas["Request"]["examples"]
    answer = client.post("/v1/score", json={"records": [*example["records"], {}]}).json()
    assert answer["scores"][0] is not None
    for name, given in (("Answer", answer), ("Model", client.get("/v1/model").json())):
        jsonschema.validate(given, schemas[name] | {"additionalProperties": False, "components": spec["components"]})
    assert all(client.get(path).is_success for path, methods in spec["paths"].items() if "get" in methods)
    assert [client.get(path).status_code for path in ("/", "/docs", "/v1/score")] == [404, 404, 405]


def test_metrics_count_records_over_all_workers(client, home):
    def value(name):
        return sum(
            float(line.split()[-1]) for line in client.get("/metrics").text.splitlines() if line.startswith(name)
        )

    names = ("floodwall_records_total", "floodwall_invalid_rows_total", "floodwall_request_duration_seconds_count")
    before = [value(name) for name in names]
    for _ in range(6):
        client.post("/v1/score", json={"records": [*ONE["records"], {}]}, headers={"Connection": "close"})
    wait_for(lambda: [value(name) - old for name, old in zip(names, before, strict=True)] == [12, 6, 6], 5)
    assert value(f'floodwall_model{{version="{champion(home)}"}}') == 2


def test_the_traffic_log_has_no_addresses_and_feeds_the_drift_check(client, home):
    time.sleep(1.2)
    shutil.rmtree(home / "traffic", ignore_errors=True)
    post(client, AS_JSON)
    # One flush keeps 2,500 rows. If it falls between the request's two pieces, the next brings the rest.
    logged = wait_for(lambda: [rows] if (rows := latest(home / "traffic", 10_000)).height >= 2500 else None)[0]
    assert logged.height in (2500, CIC.height)
    assert {"duration", "attack"} <= set(logged.columns) and not {"src_ip", "dst_ip", "time"} & set(logged.columns)
    found = floodwall_json(home, "drift")
    assert (found["status"], found["rows"]) == ("stable", logged.height)


def test_a_log_that_cannot_be_written_fails_no_request(client, home):
    time.sleep(1.2)
    shutil.rmtree(home / "traffic", ignore_errors=True)
    (home / "traffic").write_text("in the way")
    with steady_load(client, ONE) as answers:
        wait_for(lambda: "traffic log cannot be written" in (home / "serve.log").read_text())
    (home / "traffic").unlink()
    assert {status for _, status, _ in answers} == {200}


def test_promotion_corruption_and_rollback_under_load(client, home):
    registry = Registry.of(Workspace(home))
    first = registry.champion()
    third = first.changed(threshold=0.6)

    def settles_on(bundle):
        changed = time.monotonic()
        wait_for(lambda: sum(at > changed + 2 for at, _, _ in answers) > 30)
        assert {model for at, _, model in answers if at > changed + 2} == {bundle.version}

    with steady_load(client, ONE) as answers:
        settles_on(second := promote(home, threshold=0.5))
        third.save(registry.folder(third.version))
        (registry.folder(third.version) / "record.onnx").write_bytes(b"rubbish")
        state = read(home, "registry/champion.json")
        registry.pointer.write_text(json.dumps(state | {"line": [*state["line"], third.version]}))
        settles_on(second)
        assert f"Still serving model {second.version}" in (home / "serve.log").read_text()
        floodwall(home, "rollback")
        floodwall(home, "rollback")
        settles_on(first)
    assert {status for _, status, _ in answers} == {200}


def test_other_addresses_need_a_token(home):
    assert "FLOODWALL_TOKEN" in floodwall(home, "serve", "--host", "0.0.0.0", expect=2).stderr
    assert admits(b"", b"", "127.0.0.1") and not admits(b"", b"Bearer ", "192.0.2.1")


def test_the_bento_serves_alone_behind_its_token(workspace, tmp_path, expected):
    (workspace / ".env").write_text("SECRET=hunter2")
    set_params(workspace, operations={"webhook": "http://127.0.0.1:9/hunter2"})
    built = floodwall_json(workspace, "package")
    bento = shutil.copytree(workspace / built["path"], tmp_path / "bento")
    files = [path for path in bento.rglob("*") if path.is_file()]
    assert not [path for path in files if path.suffix in (".parquet", ".csv") or b"hunter2" in path.read_bytes()]
    shutil.rmtree(workspace)

    requirements = bento / "env/python/requirements.txt"
    assert f"onnxruntime=={version('onnxruntime')}" in requirements.read_text()
    call(tmp_path, sys.executable, "-m", "venv", "--without-pip", "clean")
    python = tmp_path / "clean/bin/python"
    pip(python, "--no-compile", "-c", ROOT / "constraints.txt", "-r", requirements)
    probe = "import importlib.util as u; print([m for m in ('torch', 'sklearn', 'floodwall') if u.find_spec(m)])"
    assert call(tmp_path, python, "-c", probe).stdout == "[]\n"

    env = {"FLOODWALL_TOKEN": "sesame", "BENTOML_HOME": str(tmp_path / "home"), "BENTOML_DO_NOT_TRACK": "true"}
    with serving(tmp_path, tmp_path / "log", python, "-m", "bentoml", "serve", bento, env=env) as client:
        paths = ("/v1/model", "/metrics", "/openapi.json", "/", "/livez")
        assert [client.get(path).status_code for path in paths] == [401] * 4 + [200]
        assert post(client, AS_JSON, Authorization="Bearer sesam").status_code == 401
        for form in ("json", "parquet"):
            answer = post(client, *BODIES[form], Authorization="Bearer sesame").json()
            assert answer["verdicts"] == expected["verdict"].to_list()
