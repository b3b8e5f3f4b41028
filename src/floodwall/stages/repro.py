"""Running the pipeline through DVC, for the command line and for Prefect alike."""

import importlib.util
import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from floodwall import errors
from floodwall.errors import BusyError, InputError, RunError, explained
from floodwall.files import naming_a_full_disk, read_json, write_json
from floodwall.progress import say
from floodwall.stages.exclusive import exclusive_run, only_stage
from floodwall.workspace import Workspace


def failure_path(workspace: Workspace) -> Path:
    """Where a failed stage leaves its message: DVC itself passes on nothing but the failure."""
    return workspace.state / "failure.json"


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
    """Refuse bad settings before any work, and mend what a fault may have left."""
    from floodwall.detectors import require_known
    from floodwall.stages.scaffold import attach  # the stages themselves need none of this
    from floodwall.traffic.sources import find_files

    for name in workspace.params.detectors:
        require_known(name)
    if (source := workspace.root / workspace.params.data.source) != workspace.build / "simulated":
        find_files(source)
    attach(workspace)
    _set_aside_broken_lock(workspace)
    if not workspace.registry.has_whole_champion():
        (workspace.registry.home / "decision.json").unlink(missing_ok=True)


def stage_names(workspace: Workspace) -> list[str]:
    """In an order that they can run in."""
    from dvc.repo import Repo
    from dvc.repo.reproduce import plan_repro

    with Repo(str(workspace.root)) as repo:
        stages = [stage for stage in repo.index.stages if stage.path == str(workspace.root / "dvc.yaml")]
        return [stage.name for stage in plan_repro(repo.index.graph, stages)]


def stale_stages(workspace: Workspace) -> dict[str, Any]:
    """Each stage that would run, with what has changed for it."""
    with exclusive_run(workspace):  # or a lock file that a run is writing could be taken for a damaged one
        _set_aside_broken_lock(workspace)
    command = [sys.executable, "-m", "dvc", "status", "--json", "dvc.yaml"]
    status = subprocess.run(command, cwd=workspace.root, capture_output=True, text=True)
    if status.returncode:
        kind = BusyError if "busy" in status.stderr or "acquire lock" in status.stderr else RunError
        raise kind(f"DVC cannot tell what has changed: {status.stderr.strip()}")
    return json.loads(status.stdout)


def has_new_data(workspace: Workspace) -> bool:
    """Whether data.source differs from what the last run read."""
    changes = [change for change in stale_stages(workspace).get("ingest", []) if isinstance(change, dict)]
    source = (workspace.root / workspace.params.data.source).resolve()
    return any(
        (workspace.root / path).resolve() == source for change in changes for path in change.get("changed deps", {})
    )


def repro(workspace: Workspace, *arguments: str) -> None:
    failure_path(workspace).unlink(missing_ok=True)
    command = [sys.executable, "-m", "dvc", "repro", *arguments]
    if subprocess.run(command, cwd=workspace.root, stdout=sys.__stderr__).returncode:
        if not failure_path(workspace).exists():
            raise RunError("The pipeline failed. DVC's message is above.")
        failure = read_json(failure_path(workspace))
        raise getattr(errors, failure["kind"])(failure["message"])


def run_stage(workspace: Workspace, name: str, arguments: list[str]) -> None:
    """What DVC calls for each stage."""
    if not importlib.util.find_spec(module := f"floodwall.stages.{name}"):
        raise InputError(f"There is no stage called {name}. `dvc stage list` names them.")
    with exclusive_run(workspace), only_stage(workspace):
        try:
            with explained(), naming_a_full_disk("to the disk"):
                importlib.import_module(module).run(workspace, *arguments)
        except (InputError, RunError) as error:
            with suppress(OSError, RunError):  # the disk may be the trouble
                write_json(failure_path(workspace), {"kind": type(error).__name__, "message": str(error)})
            raise
