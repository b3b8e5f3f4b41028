"""Reading packets from a pipe, which may fall silent and is ended by a signal."""

import math
import queue
import signal
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

SILENCE = 0.5  # seconds
PARTING = 1.0  # seconds after a signal, for the sender to pass on what it holds


def with_silences(chunks: Iterable[T]) -> Iterator[T | float]:
    """The chunks, and while none comes, the seconds since the last. A flood's last packets must not wait for more."""
    arrivals: queue.Queue[T | BaseException | None] = queue.Queue(8)
    last, deadline = time.monotonic(), math.inf

    def stop(*_: object) -> None:
        """End the input and not the process, so that the results are written."""
        nonlocal deadline
        deadline = min(deadline, time.monotonic() + PARTING)

    def read() -> None:
        try:
            for chunk in chunks:
                arrivals.put(chunk)
                if time.monotonic() > deadline:
                    break
            arrivals.put(None)
        except BaseException as error:
            arrivals.put(error)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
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
