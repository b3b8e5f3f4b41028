"""Calling the operator's hook."""

import json
import os
import shutil
import signal
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from floodwall.errors import InputError
from floodwall.incidents.tracker import Event
from floodwall.progress import say


class Hook:
    """Runs a program for each event, in order and without holding up detection."""

    def __init__(self, command: Sequence[str], seconds: float, folder: Path) -> None:
        if not shutil.which(folder / command[0] if os.sep in command[0] else command[0]):  # now, not mid-attack
            raise InputError(f"params.yaml: detect.hook is {command[0]}, which is missing or not executable.")
        self._command, self._seconds, self._folder = command, seconds, folder
        self._worker = ThreadPoolExecutor(1)

    def _call(self, event: Event) -> None:
        # FastNetMon's four: address, direction, packets a second, action. The event is on standard input.
        action = "ban" if event["event"] == "start" else "unban"
        command = [*self._command, event["victim"], "incoming", str(event["packets_per_second"]), action]
        try:
            # Its output goes to standard error, since standard output may have to be pure JSON.
            with subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=2, cwd=self._folder, start_new_session=True
            ) as hook:
                try:
                    hook.communicate(json.dumps(event).encode() + b"\n", self._seconds)
                except subprocess.TimeoutExpired:
                    with suppress(ProcessLookupError):
                        os.killpg(hook.pid, signal.SIGKILL)
                    say(f"warning: the hook was stopped after {self._seconds:g} s on {action} {event['victim']}.")
                    return
            if hook.returncode:
                say(f"warning: the hook failed to {action} {event['victim']}: it exited with {hook.returncode}.")
        except OSError as error:
            say(f"warning: the hook could not be run: {error}.")

    def __call__(self, event: Event) -> None:
        self._worker.submit(self._call, event)

    def finish(self) -> None:
        self._worker.shutdown()
