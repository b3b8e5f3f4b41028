"""What every command owes its user: an example, and one clear line for an ordinary mistake."""

from importlib.metadata import version

import pytest
from helpers import as_cic, floodwall, set_params, simulated
from packets import traffic
from pcaps import pcap
from typer.testing import CliRunner

from floodwall.cli import app


@pytest.mark.parametrize("name", [command.callback.__name__ for command in app.registered_commands])
def test_help_has_an_example(name):
    shown = " ".join(CliRunner().invoke(app, [name, "--help"]).output.split())
    assert f"floodwall {name}" in shown.partition("Example:")[2]


def test_the_version():
    assert CliRunner().invoke(app, ["--version"]).output == f"floodwall {version('floodwall')}\n"


MISTAKES = {
    "score flows -o out.csv": "flows holds no .csv",
    "score a.csv -o out.xlsx": "must end in .csv or .parquet",
    "score a.csv -o a.csv/out.csv": "a.csv: File exists",
    "score a.csv -o folder.csv": "folder.csv: Is a directory",
    "meter a.csv a.pcap -o out.csv": "Give one kind at a time",
    "detect absent.pcap": "absent.pcap: No such file",
    "detect a.pcap --hook": "./a.csv, which is missing or not executable",
    "inspect dvc.yaml": "Is it a CICFlowMeter file, or a flow log?",
    "simulate --flood a.pcap": "needs both",
    "init a.csv": "a.csv: File exists",
    "stage bake": "no stage called bake",
    "run": "no detector called forrest",
}


def test_ordinary_mistakes_get_one_line(workspace):
    as_cic(simulated()).write_csv(workspace / "a.csv")
    (workspace / "a.pcap").write_bytes(pcap(traffic((100, 0, 0.2), seconds=0.2)))
    (workspace / "folder.csv").mkdir()
    set_params(workspace, {"forrest": {}}, detect={"hook": ["./a.csv"]})
    for line, words in MISTAKES.items():
        (said,) = floodwall(workspace, *line.split(), expect=2).stderr.splitlines()
        assert said.startswith("error: ") and words in said, line
