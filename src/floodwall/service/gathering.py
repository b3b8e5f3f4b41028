"""Scoring small requests, or the pieces of a large one, as one batch. Ten records cost hardly more than one."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from floodwall.records.schema import Array
from floodwall.runtime.bundle import Bundle
from floodwall.runtime.scorer import Judged
from floodwall.sources.tables.reader import rows_stand_alone
from floodwall.sources.tables.table import Table

ENOUGH_ROWS = 16_000  # in a batch; more would save nothing


def _stacked(tables: Sequence[Table]) -> Table:
    def stack(parts: list[Array | pl.Series]) -> Array | pl.Series:
        return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else pl.concat(map(pl.Series, parts))

    first = tables[0]
    if len(tables) == 1:
        return first
    return Table(
        first.name, first.headings, {name: stack([one.columns[name] for one in tables]) for name in first.columns}
    )


def in_fewer_tables(tables: Iterable[Table]) -> Iterator[Table]:
    """The same rows in the same order, with neighbours joined where that changes how none is read."""
    held: list[Table] = []
    for table in tables:
        can_join = rows_stand_alone(table)
        if held and not (can_join and table.headings == held[0].headings and sum(map(len, held)) < ENOUGH_ROWS):
            yield _stacked(held)
            held = []
        if can_join:
            held.append(table)
        else:
            yield table
    if held:
        yield _stacked(held)


class Gatherer:
    """No request waits for others: a batch is whatever one turn of the event loop has read."""

    def __init__(self, score: Callable[[Table, Bundle], Judged]) -> None:
        self._score = score
        self._waiting: dict[object, list[tuple[Table, asyncio.Future[Judged]]]] = {}

    async def __call__(self, table: Table, bundle: Bundle) -> Judged:
        if not rows_stand_alone(table):  # one caller's records must never change how another's are read
            return self._score(table, bundle)
        loop, alike = asyncio.get_running_loop(), (bundle.version, table.headings)
        if alike not in self._waiting:
            loop.call_soon(self._answer, alike, bundle)
        self._waiting.setdefault(alike, []).append((table, answer := loop.create_future()))
        return await answer

    def _answer(self, alike: object, bundle: Bundle) -> None:
        if not (waiting := [(table, answer) for table, answer in self._waiting.pop(alike) if not answer.cancelled()]):
            return
        try:
            judged, start = self._score(_stacked([table for table, _ in waiting]), bundle), 0
        except Exception as error:  # each request raises it for itself
            for _, answer in waiting:
                answer.set_exception(error)
            return
        for table, answer in waiting:
            answer.set_result(judged.part(start, len(table)))
            start += len(table)
