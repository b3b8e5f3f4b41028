"""Reading a stream of packets as records with their context."""

from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from floodwall.detection.classifying import codes_of_entries
from floodwall.detection.context import LATER_WINDOWS, Contexts
from floodwall.detection.cutting import Windows
from floodwall.detection.windows import GRACE, TICK, Step
from floodwall.records.schema import Array, Columns
from floodwall.sources.packets.converting import records_of
from floodwall.sources.packets.meter import ENTRY, Meter
from floodwall.sources.packets.metering import Packets
from floodwall.sources.streams import name_of
from floodwall.sources.tables.reader import Batch, to_batch
from floodwall.sources.tables.table import Table
from floodwall.support.parallel import read_ahead

BATCH_ROWS = 50_000
MAX_HELD = 200  # of the meter's batches, whose context must not be forgotten meanwhile


def finished_with_context(steps: Iterable[Step], least: int = BATCH_ROWS) -> Iterator[tuple[Array, Columns]]:
    """The meter's finished entries with their context, `least` at a time or more, since each batch has a cost."""
    contexts, waiting, ready = Contexts(), deque[Array](), list[Array]()

    def released() -> tuple[Array, Columns]:
        entries = np.concatenate([part.view(np.uint8) for part in ready]).view(ENTRY) if ready[1:] else ready[0]
        ready.clear()
        return entries, contexts.of(entries, codes_of_entries(entries))

    for step in steps:
        contexts.follow(step)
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
