"""Progress, on standard error."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def track(items: Iterable[T], doing: str, unit: str = "step", total: int | None = None) -> Iterable[T]:
    """Show a bar once the work has taken a second; in a log, redraw it rarely."""
    interval = 0.2 if sys.stderr.isatty() else 10
    return tqdm(items, doing, total, unit=unit, delay=1, mininterval=interval, maxinterval=interval, leave=False)
