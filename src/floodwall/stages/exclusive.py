"""One training run at a time. DVC only locks the stage that is running, so a second run could start the others."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil
from filelock import FileLock, Timeout

from floodwall.errors import BusyError
from floodwall.files import read_json, write_json
from floodwall.progress import say
from floodwall.workspace import Workspace


def _holder(workspace: Workspace) -> psutil.Process | None:
    with suppress(OSError, ValueError, psutil.Error):
        claim = read_json(workspace.state / "run.json")
        process = psutil.Process(claim["pid"])
        # The start time tells a reused process id apart.
        if abs(process.create_time() - claim["started"]) < 2 and process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None


def _is_dvc(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        words = [word.rpartition(os.sep)[2] for word in process.cmdline()]
        return "dvc" in words[:3] and ("repro" in words or "exp" in words)
    return False


@contextmanager
def exclusive_run(workspace: Workspace) -> Iterator[None]:
    """Claim the workspace for the `dvc repro` above this process until that ends, or else for this block."""
    me = psutil.Process()
    lineage = [me, *me.parents()]
    workspace.state.mkdir(exist_ok=True)
    with FileLock(workspace.state / "run.lock"):
        holder = _holder(workspace)
        if holder and holder not in lineage:
            raise BusyError(f"Another run (process {holder.pid}) is training in this workspace. Wait for it to end.")
        owner = holder or next(filter(_is_dvc, lineage[:4]), me)
        write_json(workspace.state / "run.json", {"pid": owner.pid, "started": owner.create_time()})
    try:
        yield
    finally:
        if not holder and owner == me:
            (workspace.state / "run.json").unlink(missing_ok=True)


@contextmanager
def only_stage(workspace: Workspace) -> Iterator[None]:
    """Wait for any stage that has outlived its killed run. The system frees this lock however its holder ends."""
    lock = FileLock(workspace.state / "stage.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        say("Waiting for a stage of an earlier run to end")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
