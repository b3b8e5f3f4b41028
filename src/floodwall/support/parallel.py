"""Spreading pieces of work over this machine's cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat, takewhile
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
MAX_THREADS = 4  # each holds a piece in memory, and Polars has threads of its own


def in_order(submit: Callable[[T], Any], result: Callable[[Any], R], items: Iterable[T], ahead: int) -> Iterator[R]:
    """Each item's result, with at most `ahead` more begun, so that memory stays bounded."""
    begun: deque[Any] = deque()
    for item in items:
        begun.append(submit(item))
        if len(begun) > ahead:
            yield result(begun.popleft())
    while begun:
        yield result(begun.popleft())


def on_threads(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, for work that lets go of the interpreter."""
    threads = min(CORES, MAX_THREADS)
    pool = ThreadPoolExecutor(threads)
    try:
        yield from in_order(lambda item: pool.submit(work, item), lambda future: future.result(), items, threads)
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(items: Iterable[T]) -> Iterator[T]:
    """The same items, none of which may be None, made on another core while the caller works on earlier ones."""
    pool = ThreadPoolExecutor(1)
    try:
        made = in_order(
            lambda rest: pool.submit(next, rest, None), lambda future: future.result(), repeat(iter(items)), 3
        )
        yield from takewhile(lambda item: item is not None, made)
    finally:
        pool.shutdown(cancel_futures=True)
