"""The wheel. It also trains the shared workspace, and runs the schedule in test_schedule.py."""

import re

import polars as pl
from helpers import ROOT, as_cic, call, champion, simulated
from servers import serving

from floodwall.workspace.template import PARTS


def test_the_wheel_makes_the_same_workspace_as_the_checkout(installed, tmp_path):
    call(tmp_path, installed, "init", workspace := tmp_path / "my edge")
    for part in PARTS:
        for path in [ROOT / part, *(ROOT / part).glob("*.*")]:
            assert path.is_dir() or (workspace / path.relative_to(ROOT)).read_bytes() == path.read_bytes()
    assert list(installed.parents[1].glob("lib/*/site-packages/floodwall/py.typed"))
    for path in (workspace / "dvc.yaml", *workspace.glob("flows/*.py"), *workspace.glob("serving/*.py")):
        assert not re.search(r"(from|import) floodwall\.|src/floodwall", path.read_text())


def test_its_commands_score_and_serve(installed, workspace):
    as_cic(simulated(seed=9)).write_csv(workspace / "in.csv")
    call(workspace, installed, "score", "in.csv", "-o", "out.csv")
    with serving(workspace, workspace / "serve.log", installed, "serve") as client:
        answer = client.post("/v1/score", content=(workspace / "in.csv").read_bytes()).json()
        assert "/v1/score" in client.get("/openapi.json").json()["paths"]
    assert (answer["model"], answer["verdicts"]) == (
        champion(workspace),
        pl.read_csv(workspace / "out.csv")["verdict"].to_list(),
    )
