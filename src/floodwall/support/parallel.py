"""Spreading pieces of work over this machine's cores."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, repeat, takewhile
from typing import Any

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
MAX_THREADS = 4  # each holds a piece in memory, and Polars has threads of its own
TURN_SECONDS = 0.005  # of work that is handed over at once, since waking another thread has a cost


def in_order[T, R](
    submit: Callable[[T], Any], result: Callable[[Any], R], items: Iterable[T], ahead: int
) -> Iterator[R]:
    """Each item's result, with at most `ahead` more begun, so that memory stays bounded."""
    begun: deque[Any] = deque()
    for item in items:
        begun.append(submit(item))
        if len(begun) > ahead:
            yield result(begun.popleft())
    while begun:
        yield result(begun.popleft())


def on_threads[T, R](work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, for work that lets go of the interpreter."""
    threads = min(CORES, MAX_THREADS)
    pool = ThreadPoolExecutor(threads)
    try:
        yield from in_order(lambda item: pool.submit(work, item), lambda future: future.result(), items, threads)
    finally:
        pool.shutdown(cancel_futures=True)


def _in_turns[T](items: Iterable[T], seconds: float) -> Iterator[list[T]]:
    """What is made in each turn. What came before an error is given first."""
    turn, due = list[T](), time.monotonic() + seconds
    try:
        for item in items:
            turn.append(item)
            if time.monotonic() >= due:
                yield turn
                turn, due = [], time.monotonic() + seconds
    except Exception:
        yield turn
        raise
    yield turn


def read_ahead[T](items: Iterable[T], turn_seconds: float = TURN_SECONDS) -> Iterator[T]:
    """The same items, made on another core while the caller works on earlier ones."""
    pool, turns = ThreadPoolExecutor(1), repeat(_in_turns(items, turn_seconds))
    try:
        made = in_order(lambda rest: pool.submit(next, rest, None), lambda future: future.result(), turns, 3)
        yield from chain.from_iterable(takewhile(lambda turn: turn is not None, made))
    finally:
        pool.shutdown(cancel_futures=True)
