"""DVC reruns a stage just when its data or its code has changed."""

import json

import pytest
from helpers import as_cic, call, set_params, simulated, stages_run


def code_of(workspace, stage):
    folder = workspace / "build/survey" / stage
    return {".".join(path.relative_to(folder).with_suffix("").parts) for path in folder.rglob("*.py")}


def test_each_stage_depends_on_the_code_that_it_runs_and_on_no_more(trained):
    assert "simulation.scenarios" in code_of(trained, "victim")
    assert "learning.features.prepare" in code_of(trained, "hybrid")
    assert "mitigation.hook" not in code_of(trained, "ingest")
    assert "learning.detectors.forest" not in code_of(trained, "train-boosted")


@pytest.mark.parametrize("stage", ["ingest", "hybrid", "gate"])
def test_a_stage_loads_no_module_that_dvc_does_not_know_of(workspace, stage):
    probe = f"""
import sys
from floodwall.pipeline.stages import {stage}
{stage}.run({stage}.Workspace.find())
print(*(name for name, module in sys.modules.items() if not hasattr(module, "__path__")))
"""
    loaded = set(call(workspace, "python", "-c", probe).stdout.split())
    ours = {name.removeprefix("floodwall.") for name in loaded if name.startswith("floodwall.")}
    assert len(ours) > 20 and ours <= code_of(workspace, stage)


def test_a_change_in_a_linked_folder_is_seen(workspace, tmp_path):
    for folder in (workspace / "data", tmp_path / "elsewhere"):
        folder.mkdir()
        as_cic(simulated()).write_csv(folder / "a.csv")
    (workspace / "data/linked").symlink_to(tmp_path / "elsewhere")
    set_params(workspace, data={"source": "data"})

    def files_ingested():
        assert stages_run(call(workspace, "dvc", "repro", "ingest")) == ["ingest"]
        return [file["rows"] for file in json.loads((workspace / "build/ingested/summary.json").read_text())["files"]]

    whole, _ = files_ingested()
    as_cic(simulated()).head(50).write_csv(tmp_path / "elsewhere/a.csv")
    assert files_ingested() == [whole, 50]
    (tmp_path / "elsewhere/a.csv").rename(tmp_path / "elsewhere/b.csv")
    assert files_ingested() == [whole, 50]
