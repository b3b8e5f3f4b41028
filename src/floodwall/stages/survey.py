"""The first stage, which always runs. It shows DVC what DVC cannot see by itself.

dvc.yaml names no module, and DVC does not look into a linked folder. But it does follow a link to a file. So each
stage depends on a folder of links: to the modules that it imports, and for ingest, to the data in linked folders.
"""

import shutil
from pathlib import Path

from floodwall.detectors import require_known
from floodwall.files import read_as, write_bytes, write_text
from floodwall.runtime.registry import Registry
from floodwall.stages.code import PACKAGE, files_behind
from floodwall.stages.decision import Decision, decision_path, experiment_path, in_experiment
from floodwall.stages.params_file import add_what_dvc_needs
from floodwall.traffic.sources import linked_files
from floodwall.workspace import Workspace

PLAIN_STAGES = (
    "simulate",
    "ingest",
    "validate",
    "select",
    "generate",
    "victim",
    "evaluate",
    "gate",
    "promote",
    "report",
)


def _entry_points(workspace: Workspace) -> dict[str, list[str]]:
    """Each stage's module, and those that it loads by name, which no import statement shows."""
    for name in workspace.params.detectors:
        require_known(name)
    detectors = {name: f"detectors.{name}" for name in workspace.params.detectors}
    return {
        **{stage: [f"stages.{stage}"] for stage in PLAIN_STAGES},
        **{f"train-{name}": ["stages.train", module] for name, module in detectors.items()},
        "baseline": ["stages.train", "detectors.forest"],
        "hybrid": ["stages.hybrid", "detectors.boosted"],
        "controls": ["stages.controls", "detectors.boosted", *detectors.values()],
        "package": ["stages.package", "api.hosting"],
    }


def link_inputs(workspace: Workspace) -> None:
    links = {
        Path(stage, file.relative_to(PACKAGE)): file
        for stage, modules in _entry_points(workspace).items()
        for file in files_behind(modules)
    }
    source = workspace.root / workspace.params.data.source
    links |= {Path("linked", "files", file.relative_to(source)): file for file in linked_files(source)}

    folder = workspace.build / "survey"
    present = {path.relative_to(folder): path.readlink() for path in folder.rglob("*") if path.is_symlink()}
    if present != links:
        shutil.rmtree(folder, ignore_errors=True)
        # DVC warns of an empty folder.
        write_text(folder / "linked" / "README", "Links to any files of data.source that lie in linked folders.\n")
        for name, target in links.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(target)


def forget_an_outdated_decision(workspace: Workspace) -> None:
    """The registry is outside DVC. With its output gone, `promote` runs again."""
    if not (path := decision_path(workspace)).exists():
        return
    decision, registry = read_as(path, Decision), Registry.of(workspace)
    lost_its_winner = decision.stored and not registry.whole(decision.stored)
    lost_its_champion = decision.champion and not registry.current()
    if lost_its_winner or lost_its_champion or experiment_path(workspace).exists():
        path.unlink()


def run(workspace: Workspace) -> None:
    add_what_dvc_needs(workspace)
    link_inputs(workspace)
    forget_an_outdated_decision(workspace)
    if in_experiment():
        write_bytes(experiment_path(workspace), (workspace.root / "params.yaml").read_bytes())
    else:
        experiment_path(workspace).unlink(missing_ok=True)
