"""Progress, on standard error."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

_LISTENER = ContextVar[Callable[[str], None] | None]("listener", default=None)


def say(message: str) -> None:
    if listener := _LISTENER.get():
        listener(message)
    else:
        print(message, file=sys.stderr, flush=True)


@contextmanager
def overheard(listener: Callable[[str], None]) -> Iterator[None]:
    """What this thread says meanwhile goes to the listener, and is not printed."""
    token = _LISTENER.set(listener)
    try:
        yield
    finally:
        _LISTENER.reset(token)


def track[T](items: Iterable[T], doing: str, unit: str = "step", total: int | None = None) -> Iterable[T]:
    """Show a bar once the work has taken a second; in a log, redraw it rarely."""
    interval = 0.2 if sys.stderr.isatty() else 10
    return tqdm(items, doing, total, unit=unit, delay=1, mininterval=interval, maxinterval=interval, leave=False)
