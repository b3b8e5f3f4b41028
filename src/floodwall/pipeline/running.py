"""Running one stage, as DVC asks for it."""

import importlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from floodwall.pipeline.exclusive import HOLDER, exclusive_run
from floodwall.support import errors
from floodwall.support.errors import InputError, RunError, explained
from floodwall.support.files import naming_a_full_disk, read_as, write_json
from floodwall.support.processes import end_with
from floodwall.support.startup import share_the_cores
from floodwall.workspace.folder import Workspace

STAGES = (
    *("survey", "simulate", "ingest", "validate", "select", "generate", "hybrid", "train", "context", "victim"),
    *("evaluate", "gate", "promote", "package", "controls", "report", "conclude"),
)
# A run that slips in between two stages of a plain `dvc repro` is refused by DVC's own lock within this.
WAIT_SECONDS = 10


@dataclass(frozen=True)
class Failure:
    kind: str  # a class in `errors`
    message: str


def failure_path(workspace: Workspace) -> Path:
    """Where a failed stage leaves its message: DVC itself passes on nothing but the failure."""
    return workspace.state / "failure.json"


def raise_failure(workspace: Workspace) -> NoReturn:
    if not failure_path(workspace).exists():
        raise RunError("The pipeline failed. DVC's message is above.")
    failure = read_as(failure_path(workspace), Failure)
    raise getattr(errors, failure.kind)(failure.message)


def run_stage(workspace: Workspace, name: str, arguments: list[str]) -> None:
    if name not in STAGES:
        raise InputError(f"There is no stage called {name}. `dvc stage list` names them.")
    share_the_cores()
    if "DVC_STAGE" in os.environ:
        end_with(os.getppid())
    if HOLDER in os.environ:
        end_with(int(os.environ[HOLDER]))
    with exclusive_run(workspace, WAIT_SECONDS):
        try:
            with explained(), naming_a_full_disk("to the disk"):
                importlib.import_module(f"floodwall.pipeline.stages.{name}").run(workspace, *arguments)
        except (InputError, RunError) as error:
            with suppress(OSError, RunError):  # the disk may be the trouble
                write_json(failure_path(workspace), Failure(type(error).__name__, str(error)))
            raise
