"""What a live run adds: noticing silence, and calling the operator's hook."""

import json
import os
import queue
import signal
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from floodwall.incidents.tracker import Event
from floodwall.progress import say
from floodwall.traffic.schema import Array

SILENCE = 0.5  # seconds


def with_silences(chunks: Iterable[Array]) -> Iterator[Array | float]:
    """The chunks, and while none comes, the seconds since the last. A flood's last packets must not wait for more."""
    arrivals: queue.Queue[Array | BaseException | None] = queue.Queue(8)

    def read() -> None:
        try:
            for chunk in chunks:
                arrivals.put(chunk)
            arrivals.put(None)
        except BaseException as error:
            arrivals.put(error)

    threading.Thread(target=read, daemon=True).start()
    # Ctrl-C or SIGTERM ends the input, so that open incidents are closed and the verdicts are written.
    stopping = threading.Event()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: stopping.set())
    last = time.monotonic()
    while not stopping.is_set():
        try:
            arrival = arrivals.get(timeout=SILENCE)
        except queue.Empty:
            yield time.monotonic() - last
            continue
        if arrival is None:
            return
        if isinstance(arrival, BaseException):
            raise arrival
        yield arrival
        last = time.monotonic()


class Hook:
    """Runs a program for each event, in order and without holding up detection."""

    def __init__(self, command: Sequence[str], seconds: float, folder: Path) -> None:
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
