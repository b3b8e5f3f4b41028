"""Reading packets from a pipe, which may fall silent and is ended by a signal."""

import math
import queue
import threading
import time
from collections.abc import Iterable, Iterator

from floodwall.support.signals import on_stop_signals

SILENCE = 0.5  # seconds
WAITING = 32  # chunks
PARTING = 1.0  # seconds after a signal, for the sender to pass on what it holds


def with_silences[T](chunks: Iterable[T], parting: float = PARTING) -> Iterator[T | float]:
    """The chunks, and while none comes, the seconds since the last. A flood's last packets must not wait for more."""
    arrivals: queue.Queue[T | BaseException | None] = queue.Queue(WAITING)
    deadline = math.inf

    def stop(*_: object) -> None:
        """End the input and not the process, so that the results are written."""
        nonlocal deadline
        deadline = min(deadline, time.monotonic() + parting)

    def read() -> None:
        try:
            for chunk in chunks:
                arrivals.put(chunk)
                if time.monotonic() > deadline:
                    break
            arrivals.put(None)
        except BaseException as error:
            arrivals.put(error)

    def follow() -> Iterator[T | float]:
        last = time.monotonic()
        threading.Thread(target=read, daemon=True).start()
        while True:
            try:
                arrival = arrivals.get(timeout=SILENCE)
            except queue.Empty:
                if time.monotonic() > deadline:
                    return
                yield time.monotonic() - last
                continue
            if arrival is None:
                return
            if isinstance(arrival, BaseException):
                raise arrival
            yield arrival
            last = time.monotonic()

    on_stop_signals(stop)  # at once, since only the main thread may, and another may go through the result
    return follow()
