"""Reading whole streams as records with their context."""

import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import polars as pl

from floodwall.detection.classifying import codes_of_entries
from floodwall.detection.context import LATER_WINDOWS, Contexts
from floodwall.detection.cutting import Windows
from floodwall.detection.exporters import ExporterSettings
from floodwall.detection.flow_input import FlowInput
from floodwall.detection.recorded import Recorded
from floodwall.detection.spill import Spill
from floodwall.detection.windows import GRACE, TICK, Step
from floodwall.records.columns import join, take
from floodwall.records.schema import CONTEXT, Array, Columns
from floodwall.sources.packets.converting import records_of
from floodwall.sources.packets.meter import ENTRY, Meter
from floodwall.sources.packets.metering import Packets
from floodwall.sources.readers import HERE, Readers
from floodwall.sources.rewriting import Rewritten
from floodwall.sources.streams import name_of
from floodwall.sources.tables.reader import Batch, to_batch
from floodwall.sources.tables.table import Table
from floodwall.sources.tables.times import DateOrder
from floodwall.support.errors import InputError
from floodwall.support.parallel import read_ahead

B = TypeVar("B", Batch, Rewritten)

BATCH_ROWS = 50_000
MAX_HELD = 200  # of the meter's batches, whose context must not be forgotten meanwhile


def _note(step: Step, contexts: Contexts) -> None:
    if step.window:
        contexts.note(step.window)
    if step.paused:
        contexts.restart()


def finished_with_context(steps: Iterable[Step], least: int = BATCH_ROWS) -> Iterator[tuple[Array, Columns]]:
    """The meter's finished entries with their context, `least` at a time or more, since each batch has a cost."""
    contexts, waiting, ready = Contexts(), deque[Array](), list[Array]()

    def released() -> tuple[Array, Columns]:
        entries = np.concatenate([part.view(np.uint8) for part in ready]).view(ENTRY) if ready[1:] else ready[0]
        ready.clear()
        return entries, contexts.of(entries, codes_of_entries(entries))

    for step in steps:
        _note(step, contexts)
        waiting.extend([] if step.entries is None else [step.entries])
        # A full table lets flows go before the windows after theirs have been seen.
        while waiting and abs(step.clock - waiting[0]["start"][-1]) > (LATER_WINDOWS + 2) * TICK + GRACE:
            ready.append(waiting.popleft())
            if sum(map(len, ready)) >= least or len(ready) > MAX_HELD:
                yield released()
    while waiting or ready:
        ready += [waiting.popleft()] if waiting else []
        if sum(map(len, ready)) >= least or not waiting:
            yield released()


def as_records(finished: tuple[Array, Columns]) -> pl.DataFrame:
    return records_of(finished[0]).with_columns(**finished[1])


def read_capture(path: Path) -> Iterator[Batch]:
    packets, meter = Packets([path]), Meter()
    for records in map(as_records, finished_with_context(read_ahead(Windows(meter).run(packets)))):
        yield to_batch(Table(name_of(path), tuple(records.columns), records.to_dict()))
    packets.say_what_was_left_out(meter)
    packets.require_undamaged()


def context_of_flows(
    paths: Sequence[Path], exporters: ExporterSettings, dates: DateOrder | None, readers: Readers = HERE
) -> Columns | None:
    """For each row of these exports or logs, in order, and NaN if it is broken. None if they have no times."""
    contexts, usable = Contexts(for_a_whole_file=True), list[Array]()
    with tempfile.TemporaryFile() as scratch:
        recorded = Recorded(spill := Spill(scratch), verdicts=True)
        try:
            for arrived in FlowInput(paths, exporters, dates, is_quiet=True, readers=readers):
                usable.append(arrived.usable)
                for step in recorded.add(*arrived):
                    _note(step, contexts)
        except InputError:  # whoever reads the rows themselves meets any fault that matters to them
            return None
        for step in recorded.finish():
            _note(step, contexts)
        parts = [contexts.of(placed, codes) for _, placed, codes in recorded.joining.in_input_order(spill)]
    if not parts:
        return None
    return {name: np.where(np.concatenate(usable), values, np.float32("nan")) for name, values in join(parts).items()}


def with_context(batches: Iterable[B], context: Columns | None) -> Iterator[B]:
    """`context` is for all their rows. A batch that came with its own keeps that."""
    first = 0
    for batch in batches:
        rows, first = slice(first, first + len(batch)), first + len(batch)
        is_whole = context is not None and first <= len(context[CONTEXT[0]])  # a file may have grown meanwhile
        yield replace(batch, context=take(context, rows)) if context and is_whole and not batch.context else batch
