"""The first stage, which always runs. It shows DVC what DVC cannot see by itself.

dvc.yaml names no module, and DVC does not look into a linked folder. But it does follow a link to a file. So each
stage depends on a folder of links: to the modules that it imports, and for ingest, to the data in linked folders.
Two also get a copy of what the operator has confirmed, dismissed or vouched for.
"""

import io
import shutil
from pathlib import Path

from floodwall.learning.detectors import require_known
from floodwall.monitoring.history.database import Database
from floodwall.pipeline.code import files_behind
from floodwall.pipeline.decision import Decision, decision_path
from floodwall.pipeline.experiments import experiment_path, note_the_kind_of_run, require_no_experiment
from floodwall.pipeline.params_file import add_what_dvc_needs
from floodwall.pipeline.running import STAGES
from floodwall.runtime.registry import Registry
from floodwall.sources.folders import linked_files
from floodwall.support.files import read_as, write_bytes, write_text
from floodwall.workspace.folder import Workspace
from floodwall.workspace.template import PACKAGE

CASES = "cases.parquet"


def _modules_by_stage(workspace: Workspace) -> dict[str, list[str]]:
    """Each stage's own module, and those that it loads by name, which no import statement shows."""

    def with_detectors(stage: str, *names: str) -> list[str]:
        for name in names:
            require_known(name)
        return [f"pipeline.stages.{stage}", *(f"learning.detectors.{name}" for name in names)]

    detectors = workspace.params.detectors
    return {
        **{stage: with_detectors(stage) for stage in STAGES if stage not in ("survey", "train", "conclude")},
        **{f"train-{name}": with_detectors("train", name) for name in detectors},
        "baseline": with_detectors("train", "forest"),
        "hybrid": with_detectors("hybrid", "boosted"),
        "context": with_detectors("context", "boosted"),
        "controls": with_detectors("controls", "boosted", *detectors),
        "package": ["pipeline.stages.package", "service.hosting"],
    }


def _copy_cases(workspace: Workspace) -> None:
    """The operator's word, for the two stages that train on it."""
    from floodwall.monitoring.history import cases  # only a workspace that has any should wait for Numba

    database = Database(workspace.history)
    for stage, rows in (("victim", cases.evidence(database)), ("context", cases.records(database))):
        path = workspace.build / "survey" / stage / CASES
        rows.rechunk().write_parquet(content := io.BytesIO())
        if rows.is_empty():
            path.unlink(missing_ok=True)
        elif not path.exists() or path.read_bytes() != content.getvalue():
            write_bytes(path, content.getvalue())


def link_inputs(workspace: Workspace) -> None:
    links = {
        Path(stage, file.relative_to(PACKAGE)): file
        for stage, modules in _modules_by_stage(workspace).items()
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
    if Database(workspace.history).exists() or any(folder.glob(f"*/{CASES}")):
        _copy_cases(workspace)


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
    require_no_experiment(workspace)
    link_inputs(workspace)
    forget_an_outdated_decision(workspace)
    note_the_kind_of_run(workspace)
