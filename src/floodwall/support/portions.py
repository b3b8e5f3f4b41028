"""Passing a long stream from one process to another, a bounded portion at a time."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from floodwall.support.errors import InputError
from floodwall.support.progress import overheard, say

PORTION_BYTES = 16 << 20  # and whatever the last item adds


@dataclass
class Portion:
    """Items of a stream, with what was said while they were made."""

    end: int = 0  # how many items the stream has given, these included
    is_last: bool = False
    entries: list[bytes | str] = field(default_factory=list)  # a pickled item, or a message
    error: Exception | None = None  # that ended the stream
    rest: Iterator[Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """The open stream stays in the process that opened it."""
        return vars(self) | {"rest": None}

    def replayed(self) -> Iterator[Any]:
        """Give, say and raise what the stream did, in the same order."""
        for entry in self.entries:
            if isinstance(entry, str):
                say(entry)
            else:
                yield pickle.loads(entry)
        if self.error:
            raise self.error


def _reopened(stream: Callable[[], Iterable[Any]], given: int) -> Iterator[Any]:
    items = iter(stream())
    with overheard(lambda _: None):  # it was all said the first time
        for _ in islice(items, given):
            pass
    return items


def portion_after(stream: Callable[[], Iterable[Any]], before: Portion) -> Portion:
    """It is safe to repeat, and in any process: without the open stream, it reads up to the same place again."""
    if before.is_last:
        return Portion(before.end, is_last=True)
    rest, before.rest = before.rest, None
    portion, size = Portion(before.end), 0
    try:
        with overheard(portion.entries.append):
            rest = rest or _reopened(stream, before.end)
            for item in rest:
                portion.entries.append(pickled := pickle.dumps(item, pickle.HIGHEST_PROTOCOL))
                portion.end += 1
                size += len(pickled)
                if size >= PORTION_BYTES:
                    portion.rest = rest
                    return portion
    except FileNotFoundError:
        raise  # no fault of the input, which the other process has seen
    except (InputError, OSError) as error:
        portion.error = error
    portion.is_last = True
    return portion
