"""Giving the records of whole exports and logs their context."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from floodwall.detection.context import Contexts
from floodwall.detection.exporters import ExporterSettings
from floodwall.detection.flow_input import FlowInput
from floodwall.detection.recorded import Recorded
from floodwall.detection.spill import Spill
from floodwall.records.columns import join, take
from floodwall.records.schema import CONTEXT, Array, Columns
from floodwall.sources.readers import HERE, Readers
from floodwall.sources.rewriting import Rewritten
from floodwall.sources.tables.reader import Batch
from floodwall.sources.tables.times import DateOrder
from floodwall.support.errors import InputError
from floodwall.support.parallel import read_ahead


def context_of_flows(
    paths: Sequence[Path], exporters: ExporterSettings, dates: DateOrder | None, readers: Readers = HERE
) -> Columns | None:
    """For each row of these exports or logs, in order, and NaN if it is broken. None if they have no times."""
    contexts, usable = Contexts(for_a_whole_file=True), list[Array]()
    with tempfile.TemporaryFile() as scratch:
        recorded = Recorded(spill := Spill(scratch), verdicts=True)
        try:
            for arrived in read_ahead(FlowInput(paths, exporters, dates, is_quiet=True, readers=readers)):
                usable.append(arrived.usable)
                for step in recorded.add(*arrived):
                    contexts.follow(step)
        except InputError:  # whoever reads the rows themselves meets any fault that matters to them
            return None
        for step in recorded.finish():
            contexts.follow(step)
        parts = [contexts.of(placed, codes) for _, placed, codes in recorded.joining.in_input_order(spill)]
    if not parts:
        return None
    return {name: np.where(np.concatenate(usable), values, np.float32("nan")) for name, values in join(parts).items()}


def with_context[B: (Batch, Rewritten)](batches: Iterable[B], context: Columns | None) -> Iterator[B]:
    """`context` is for all their rows. A batch that came with its own keeps that."""
    first = 0
    for batch in batches:
        rows, first = slice(first, first + len(batch)), first + len(batch)
        is_whole = context is not None and first <= len(context[CONTEXT[0]])  # a file may have grown meanwhile
        yield replace(batch, context=take(context, rows)) if context and is_whole and not batch.context else batch
