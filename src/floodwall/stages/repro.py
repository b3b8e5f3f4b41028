"""Running the pipeline through DVC, for the command line and for Prefect alike."""

import importlib
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from floodwall import errors
from floodwall.errors import BusyError, InputError, RunError
from floodwall.files import read_json, write_json
from floodwall.stages.exclusive import exclusive_run
from floodwall.workspace import Workspace


def failure_path(workspace: Workspace) -> Path:
    """Where a failed stage leaves its message: DVC itself passes on nothing but the failure."""
    return workspace.state / "failure.json"


def prepare(workspace: Workspace) -> None:
    """Refuse bad settings before any work, and make sure that a missing or damaged champion is replaced."""
    from floodwall.stages.scaffold import attach  # the stages themselves need none of this

    workspace.params  # noqa: B018 - loading checks them
    attach(workspace)
    if not workspace.registry.has_whole_champion():
        (workspace.registry.home / "decision.json").unlink(missing_ok=True)


def _dvc(workspace: Workspace) -> Any:
    from dvc.repo import Repo

    return Repo(str(workspace.root))


def stage_names(workspace: Workspace) -> list[str]:
    """In an order that they can run in."""
    from dvc.repo.reproduce import plan_repro

    with _dvc(workspace) as repo:
        stages = [stage for stage in repo.index.stages if stage.path == str(workspace.root / "dvc.yaml")]
        return [stage.addressing for stage in plan_repro(repo.index.graph, stages)]


def stale_stages(workspace: Workspace) -> dict[str, Any]:
    """Each stage that would run, with what has changed for it."""
    command = [sys.executable, "-m", "dvc", "status", "--json", "dvc.yaml"]
    status = subprocess.run(command, cwd=workspace.root, capture_output=True, text=True)
    if status.returncode:
        kind = BusyError if "busy" in status.stderr or "lock" in status.stderr else RunError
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
    with exclusive_run(workspace):
        try:
            importlib.import_module(f"floodwall.stages.{name}").run(workspace, *arguments)
        except (InputError, RunError) as error:
            write_json(failure_path(workspace), {"kind": type(error).__name__, "message": str(error)})
            raise
