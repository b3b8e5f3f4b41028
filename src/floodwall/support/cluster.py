"""Spreading pieces of work over a Dask cluster, if params.yaml names one."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.metadata import version
from typing import Any

from floodwall.support.errors import InputError, RunError
from floodwall.support.parallel import in_order, on_threads
from floodwall.support.portions import Portion, portion_after
from floodwall.support.progress import say

CONNECT_SECONDS = 10
IDLE_SECONDS = 60  # without any worker, before the run gives up
POLL_SECONDS = 2
PORTIONS_AHEAD = 8  # of each stream that is begun
MAX_LOSSES = 3  # of workers on one stream, which may be what ends them


def _as_release[T, R](release: str, work: Callable[[T], R], item: T) -> R:
    """Runs on a worker."""
    if (own := version("floodwall")) != release:
        raise RunError(f"A Dask worker has Floodwall {own}, and this run {release}. Install the same on all.")
    try:
        return work(item)
    except FileNotFoundError as error:
        raise RunError(f"A Dask worker cannot see {error.filename}. Mount it at that path on every worker.") from None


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


@contextmanager
def _failing_plainly() -> Iterator[None]:
    try:
        yield
    except InputError, RunError:
        raise
    except Exception as error:  # Dask has many kinds, and passes on whatever a worker raised
        raise RunError(f"The work on Dask failed: {type(error).__name__}: {error}") from error


class Cluster:
    """As for `spread`, all work must be safe to repeat."""

    def __init__(self, client: Any) -> None:
        self._client, self._release = client, version("floodwall")

    def submit(self, work: Callable[[Any], Any], item: Any, **options: Any) -> Any:
        return self._client.submit(_as_release, self._release, work, item, pure=False, **options)

    def threads(self) -> list[str]:
        """The address of each thread's worker, with the workers in turn. Dask itself would wait for one for ever."""
        deadline = time.monotonic() + IDLE_SECONDS
        while not (workers := self._client.nthreads()):
            if time.monotonic() > deadline:
                raise RunError(f"The Dask scheduler has had no worker for {IDLE_SECONDS} s. Start one.")
            time.sleep(POLL_SECONDS)
        turns = range(max(workers.values()))
        return [worker for turn in turns for worker in sorted(workers) if turn < workers[worker]]

    def _ahead(self) -> int:
        return 2 * max(len(self.threads()), 2)

    def _awaited(self, future: Any) -> Any:
        """Dask reruns what a lost worker held, as long as there is another."""
        while not future.done():
            try:
                future.exception(POLL_SECONDS)  # only waits; `result` would also raise a worker's own TimeoutError
            except TimeoutError:
                self.threads()
        return future.result()

    def map[T, R](self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        with _failing_plainly():
            yield from in_order(partial(self.submit, work), self._awaited, items, self._ahead())

    def streams[R](self, streams: Iterable[Callable[[], Iterable[R]]]) -> Iterator[Iterable[R]]:
        """The items of each stream, however many. Workers begin on the next streams while the caller is at one."""
        with _failing_plainly():
            begun = (_Stream(self, stream, number) for number, stream in enumerate(streams))
            yield from in_order(lambda stream: stream, iter, begun, self._ahead())


class _Stream:
    """It is open on one worker, which stays a few portions ahead of this machine."""

    def __init__(self, cluster: Cluster, stream: Callable[[], Iterable[Any]], number: int) -> None:
        self._cluster, self._work, self._number = cluster, partial(portion_after, stream), number
        self._losses = 0
        self._begin(after=0)

    def _begin(self, after: int) -> None:
        threads = self._cluster.threads()
        self._worker = threads[self._number % len(threads)]
        self._coming = deque([self._submit(Portion(end=after))])
        while len(self._coming) < PORTIONS_AHEAD:
            self._coming.append(self._submit(self._coming[-1]))

    def _submit(self, before: Any) -> Any:
        return self._cluster.submit(self._work, before, workers=[self._worker], priority=-self._number)

    def _portion(self, after: int) -> Portion:
        patience = POLL_SECONDS
        while True:
            try:
                portion = self._coming[0].result(patience)
            except TimeoutError:
                patience *= 2 if self._coming[0].done() else 1  # it may be on its way over a slow link
                if self._worker not in self._cluster.threads():
                    self._move(after)
            else:
                self._coming.append(self._submit(self._coming[-1]))
                self._coming.popleft()
                return portion

    def _move(self, after: int) -> None:
        self._losses += 1
        if self._losses > MAX_LOSSES:
            raise RunError(f"{self._losses} Dask workers were lost while they read one file. Their logs may say why.")
        self._begin(after)

    def __iter__(self) -> Iterator[Any]:
        portion = Portion()
        while not portion.is_last:
            with _failing_plainly():
                portion = self._portion(after=portion.end)
            yield from portion.replayed()


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
    import asyncio

    from distributed import Client

    for name in ("distributed", "asyncio", "tornado"):  # they log tracebacks of what is then raised here
        logging.getLogger(name).setLevel(logging.CRITICAL)
    if not asyncio.run(_is_scheduler(address)):
        raise InputError(
            f"params.yaml: no scheduler answers at dask.scheduler, {address}. Start it, or check the port."
        )
    with Client(address, timeout=CONNECT_SECONDS, set_as_default=False) as client:
        with _failing_plainly():
            say(f"Running on {len(client.nthreads())} Dask workers at {address}")
        yield Cluster(client)


def _on_dask[T, R](address: str, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    with connected(address) as cluster:
        yield from cluster.map(work, items)


def spread[T, R](scheduler: str | None, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`. A piece may run twice, so `work` must be safe to repeat, and its paths absolute."""
    return _on_dask(scheduler, work, items) if scheduler else on_threads(work, items)
