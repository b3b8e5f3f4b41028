"""Spreading pieces of work over a Dask cluster, if params.yaml names one."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from floodwall.support.errors import InputError, RunError
from floodwall.support.parallel import R, T, in_order, on_threads
from floodwall.support.progress import say

CONNECT_SECONDS = 10
IDLE_SECONDS = 60  # without any worker, before the run gives up


def _as_release(release: str, work: Callable[[T], R], item: T) -> R:
    """Runs on a worker."""
    if (own := version("floodwall")) != release:
        raise RunError(f"A Dask worker has Floodwall {own}, and this run {release}. Install the same on all.")
    try:
        return work(item)
    except FileNotFoundError as error:
        raise RunError(f"A Dask worker cannot see {error.filename}. Mount it at that path on every worker.") from None


def _awaited(client: Any, future: Any) -> Any:
    """Dask reruns what a lost worker held, but would wait for ever once none is left."""
    had_workers = time.monotonic()
    while not future.done():
        with suppress(TimeoutError):
            future.exception(timeout=2)  # only waits; `result` would also raise a worker's own TimeoutError
        if client.nthreads():
            had_workers = time.monotonic()
        elif not future.done() and time.monotonic() - had_workers > IDLE_SECONDS:
            raise RunError(f"The Dask scheduler has had no worker for {IDLE_SECONDS} s. Start one.")
    return future.result()


async def _is_scheduler(address: str) -> bool:
    """Dask's own time-out does not cover a port that answers in another language, such as its dashboard's."""
    from asyncio import timeout

    from distributed import Security, rpc

    with suppress(Exception):
        async with (
            timeout(CONNECT_SECONDS),
            rpc(address, connection_args=Security().get_connection_args("client")) as peer,
        ):
            return (await peer.identity())["type"] == "Scheduler"
    return False


def _on_dask(address: str, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    import asyncio

    from distributed import Client

    for name in ("distributed", "asyncio", "tornado"):  # they log tracebacks of what is then raised here
        logging.getLogger(name).setLevel(logging.CRITICAL)
    if not asyncio.run(_is_scheduler(address)):
        raise InputError(
            f"params.yaml: no scheduler answers at dask.scheduler, {address}. Start it, or check the port."
        )
    with Client(address, timeout=CONNECT_SECONDS, set_as_default=False) as client:
        try:
            workers, release = client.nthreads(), version("floodwall")
            say(f"Running on {len(workers)} Dask workers at {address}")
            yield from in_order(
                lambda item: client.submit(_as_release, release, work, item, pure=False),
                lambda future: _awaited(client, future),
                items,
                2 * max(sum(workers.values()), 2),
            )
        except (InputError, RunError):
            raise
        except Exception as error:  # Dask has many kinds, and passes on whatever a worker raised
            raise RunError(f"The work on Dask failed: {type(error).__name__}: {error}") from error


def spread(scheduler: str | None, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`. A piece may run twice, so `work` must be safe to repeat, and its paths absolute."""
    return _on_dask(scheduler, work, items) if scheduler else on_threads(work, items)
