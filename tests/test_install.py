"""The wheel. It also trains the shared workspace, and runs the schedule in test_operations.py."""

import json

import polars as pl
from helpers import ROOT, as_cic, call, champion, simulated
from pcaps import pcap
from servers import serving
from test_incidents import traffic

from floodwall.pipeline.scaffold import PARTS


def test_the_wheel_makes_the_same_workspace_as_the_checkout(installed, tmp_path):
    call(tmp_path, installed, "init", workspace := tmp_path / "my edge")
    for part in PARTS:
        for path in [ROOT / part, *(ROOT / part).glob("*.*")]:
            assert path.is_dir() or (workspace / path.relative_to(ROOT)).read_bytes() == path.read_bytes()
    assert (workspace / "src/floodwall").resolve().is_relative_to(installed.parents[1].resolve())
    assert (workspace / "src/floodwall/py.typed").exists()


def test_its_commands_score_detect_serve_and_check_drift(installed, workspace):
    as_cic(simulated(seed=9)).write_csv(workspace / "in.csv")
    call(workspace, installed, "score", "in.csv", "-o", "out.csv")
    assert json.loads(call(workspace, installed, "drift", "in.csv", "--json").stdout)["status"] == "stable"
    (workspace / "flood.pcap").write_bytes(pcap(traffic((3000, 0, 0.2), seconds=0.2)))
    assert "SYN flood" in call(workspace, installed, "detect", "flood.pcap").stdout
    with serving(workspace, workspace / "serve.log", installed, "serve") as client:
        answer = client.post("/v1/score", content=(workspace / "in.csv").read_bytes()).json()
        assert "/v1/score" in client.get("/openapi.json").json()["paths"]
    assert (answer["model"], answer["verdicts"]) == (
        champion(workspace),
        pl.read_csv(workspace / "out.csv")["verdict"].to_list(),
    )
