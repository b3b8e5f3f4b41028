"""The full-size victim model, trained on the simulator alone, beside the shrunken demo's record model."""

import pytest
from helpers import ROOT, copy_workspace, promote, set_params

from floodwall.pipeline.stages import victim
from floodwall.runtime.bundle import VICTIM_MODEL
from floodwall.runtime.registry import Registry
from floodwall.workspace.folder import Workspace


@pytest.fixture(scope="session")
def home(trained, tmp_path_factory):
    folder = copy_workspace(trained, tmp_path_factory.mktemp("incidents") / "workspace")
    set_params(folder, victim={"scenarios": Workspace(ROOT).params.victim.scenarios})
    victim.run(Workspace(folder))
    promote(folder, {VICTIM_MODEL: (folder / "build/victim/model.onnx").read_bytes()})
    return folder


@pytest.fixture(scope="session")
def bundle(home):
    return Registry.of(Workspace(home)).champion()
