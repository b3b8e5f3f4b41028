"""Calling the operator's hook."""

import os
import shutil
import signal
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from floodwall.support.errors import InputError
from floodwall.support.progress import say


class Hook:
    """Runs a program for each event, in order and without holding up detection."""

    def __init__(self, command: Sequence[str], seconds: float, folder: Path) -> None:
        if not shutil.which(folder / command[0] if os.sep in command[0] else command[0]):  # now, not mid-attack
            raise InputError(f"params.yaml: detect.hook is {command[0]}, which is missing or not executable.")
        self._command, self._seconds, self._folder = command, seconds, folder
        self._worker = ThreadPoolExecutor(1)

    def _run(self, arguments: list[str], details: str, what: str) -> None:
        command = [*self._command, *arguments]
        # Its output goes to standard error, since standard output may have to be pure JSON.
        options: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": 2, "start_new_session": True}
        try:
            with subprocess.Popen(command, cwd=self._folder, **options) as hook:
                try:
                    hook.communicate(details.encode() + b"\n", self._seconds)
                except subprocess.TimeoutExpired:
                    with suppress(ProcessLookupError):
                        os.killpg(hook.pid, signal.SIGKILL)
                    say(f"warning: the hook was stopped after {self._seconds:g} s on {what}.")
                    return
            if hook.returncode:
                say(f"warning: the hook failed to {what}: it exited with {hook.returncode}.")
        except OSError as error:
            say(f"warning: the hook could not be run: {error}.")

    def call(self, action: Literal["ban", "unban"], victim: str, packets_per_second: int, details: str) -> None:
        """With FastNetMon's four arguments, and `details` on its standard input."""
        arguments = [victim, "incoming", str(packets_per_second), action]
        self._worker.submit(self._run, arguments, details, f"{action} {victim}")

    def finish(self) -> None:
        self._worker.shutdown()
