"""One training run at a time. DVC only locks the stage that is running, so a second run could start the others."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from floodwall.support.errors import BusyError
from floodwall.workspace.folder import Workspace

HOLDER = "FLOODWALL_RUN"  # the process that has the lock, for the stages that it starts


@contextmanager
def exclusive_run(workspace: Workspace, wait_seconds: float = 0) -> Iterator[None]:
    """Hold the workspace, unless this is part of a run that does. The system frees the lock however its holder ends."""
    if HOLDER in os.environ:
        yield
        return
    workspace.state.mkdir(exist_ok=True)
    try:
        held = FileLock(workspace.state / "run.lock").acquire(wait_seconds)
    except Timeout:
        raise BusyError("Another run is training in this workspace. Wait for it to end.") from None
    with held:
        os.environ[HOLDER] = str(os.getpid())
        try:
            yield
        finally:
            del os.environ[HOLDER]
