"""Running the pipeline through DVC, for the command line and for Prefect alike."""

import json
import subprocess
import sys
from typing import Any

from floodwall.pipeline.experiments import require_no_experiment
from floodwall.pipeline.params_file import add_what_dvc_needs
from floodwall.pipeline.running import failure_path, raise_failure
from floodwall.pipeline.scaffold import attach, require_current
from floodwall.pipeline.stages.survey import CASES, forget_an_outdated_decision, link_inputs
from floodwall.sources.folders import find_files
from floodwall.support.errors import BusyError, RunError
from floodwall.support.processes import child
from floodwall.support.progress import say
from floodwall.workspace.folder import Workspace

SURVEY = "survey"  # the stage that always runs
DVC = (sys.executable, "-m", "dvc")


def _set_aside_broken_lock(workspace: Workspace) -> None:
    """DVC rewrites dvc.lock in place, so a kill or a full disk can cut it off. Its cache restores what it held."""
    from dvc.exceptions import DvcException
    from dvc.schema import COMPILED_LOCKFILE_SCHEMA
    from dvc.utils.strictyaml import load

    if (lock := workspace.root / "dvc.lock").exists():
        try:
            load(str(lock), COMPILED_LOCKFILE_SCHEMA)
        except DvcException:
            say(f"warning: {lock} is damaged, and was moved to {lock.replace(workspace.state / 'dvc.lock.damaged')}.")


def prepare(workspace: Workspace) -> None:
    """Refuse bad settings before any work, and mend what a fault may have left. The caller holds the workspace."""
    require_current(workspace)
    if (source := workspace.root / workspace.params.data.source) != workspace.build / "simulated":
        find_files(source)
    attach(workspace)
    add_what_dvc_needs(workspace)
    require_no_experiment(workspace)
    _set_aside_broken_lock(workspace)
    link_inputs(workspace)
    forget_an_outdated_decision(workspace)


def stage_names(workspace: Workspace) -> list[str]:
    """In an order that they can run in. Data under `dvc add` is no stage of ours."""
    from dvc.repo import Repo
    from dvc.repo.reproduce import plan_repro

    with Repo(str(workspace.root)) as repo:
        ours = [stage for stage in repo.index.stages if stage.path == str(workspace.root / "dvc.yaml")]
        return [stage.name for stage in plan_repro(repo.index.graph, ours) if stage in ours]


def stale_stages(workspace: Workspace) -> dict[str, list[Any]]:
    """After `prepare`: each stage that has work to do, with what DVC says has changed for it."""
    status = subprocess.run([*DVC, "status", "--json", "dvc.yaml"], cwd=workspace.root, capture_output=True, text=True)
    if status.returncode:
        kind = BusyError if "busy" in status.stderr or "acquire lock" in status.stderr else RunError
        raise kind(f"DVC cannot tell what has changed: {status.stderr.strip()}")
    return {stage: changes for stage, changes in json.loads(status.stdout).items() if stage != SURVEY}


def has_new_data(workspace: Workspace) -> bool:
    """After `prepare`: whether data.source, or the operator's word, differs from what the last run read."""
    stale, lock = stale_stages(workspace), workspace.root / "dvc.lock"
    for cases in (workspace.build / SURVEY).glob(f"*/{CASES}"):
        if cases.parent.name in stale and lock.exists() and cases.stat().st_mtime > lock.stat().st_mtime:
            return True
    changes = [change for change in stale.get("ingest", []) if isinstance(change, dict)]
    changed = {(workspace.root / path).resolve() for change in changes for path in change.get("changed deps", {})}
    data = (workspace.root / workspace.params.data.source, workspace.build / SURVEY / "linked")
    return any(path.resolve() in changed for path in data)


def repro(workspace: Workspace, *arguments: str) -> None:
    """If this is interrupted, DVC and its stage end with it."""
    failure_path(workspace).unlink(missing_ok=True)
    with child([*DVC, "repro", *arguments], workspace.root, output=sys.__stderr__) as dvc:
        if dvc.wait():
            raise_failure(workspace)
