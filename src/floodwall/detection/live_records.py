"""A sample of a live input as records with context. It reads the rows that the engine has made already."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from floodwall.detection.capture_records import as_records
from floodwall.detection.classifying import vector_codes
from floodwall.detection.context import LATER_WINDOWS, Contexts
from floodwall.detection.conversations import conversation_keys, conversations_in
from floodwall.detection.joining import chosen, codes_of_rows
from floodwall.detection.rows import HOST
from floodwall.detection.watch import Watch
from floodwall.detection.windows import GRACE, TICK, Step, Window
from floodwall.records.addresses import Target, address_keys
from floodwall.records.flows import UNKNOWN, Flows
from floodwall.records.normalise import normalise
from floodwall.records.schema import WITH_CONTEXT, Array, Columns
from floodwall.sources.packets.converting import flows_of
from floodwall.sources.tables.reader import Batch, to_batch
from floodwall.sources.tables.table import Table

MAX_ROWS = 1 << 20
FOLLOWED_FLOWS = 5000  # in a window. Past that, only a share of the hosts is followed, and always the same ones
BATCH_ROWS = 1000
NAME = "Live traffic"


def _tickets(hi: Array, lo: Array) -> Array:
    return address_keys(hi, lo) / 2.0**64


class LiveRecords:
    def __init__(self, watch: Watch) -> None:
        self._watch, self._contexts = watch, Contexts(most=MAX_ROWS)
        self._shares = deque([1.0], maxlen=300)  # of the hosts, in each of the latest windows
        self._waiting = deque[tuple[int, Callable[[], Batch]]](maxlen=100)  # for the windows after their start

    def note(self, victims: Sequence[Target]) -> None:
        """After the engine has had a window. `victims` are followed in any case."""
        if self._watch.last and (rows := self._watch.observer.rows):
            window = self._watch.last
            self._shares.append(min(FOLLOWED_FLOWS / max(len(window.rows), 1), 1))
            wanted = (rows.level != HOST) | (_tickets(rows.hi, rows.lo) <= self._shares[-1])
            wanted |= np.isin(rows.lo, np.array([victim.lo for victim in victims], np.uint64))
            self._contexts.keep(rows, window, self._watch.observer.baselines, wanted)

    def of(self, window: Window) -> Columns:
        """Of its flows, as far as they have got."""
        flows = window.flows
        own = {
            "duration": flows.end - flows.start,
            "fwd_packets": flows.packets[:, 0],
            "bwd_packets": flows.packets[:, 1],
        }
        columns = normalise(own) | self._contexts.of(window.rows, window.codes)
        return {name: columns[name] for name in WITH_CONTEXT}

    def _followed(self, rows: Array) -> Array:
        is_own = self._watch.policy.is_own
        kept = is_own(rows["dst_hi"], rows["dst_lo"]) | is_own(rows["src_hi"], rows["src_lo"])
        return kept & (_tickets(rows["dst_hi"], rows["dst_lo"]) <= min(self._shares))

    def _of_entries(self, entries: Array) -> Batch:
        flows = flows_of(entries)
        records = as_records((entries, self._contexts.of(flows, vector_codes(flows))))
        return to_batch(Table(NAME, tuple(records.columns), records.to_dict()))

    def _of_reported(self, rows: Array) -> Batch:
        codes, kept = codes_of_rows(conversations_in(rows)), np.flatnonzero(self._followed(rows))
        flows = Flows.from_rows(rows := rows.take(kept))
        return replace(to_batch(Table(NAME, (), {}, flows=flows)), context=self._contexts.of(rows, codes[kept]))

    def batches(self, step: Step) -> Iterator[Batch]:
        """For the traffic log."""
        if step.entries is not None:
            thinned = step.entries[:: len(step.entries) // (10 * BATCH_ROWS) + 1]
            if len(entries := thinned.compress(self._followed(thinned))):
                entries = entries[:: len(entries) // BATCH_ROWS + 1].copy()
                self._waiting.append((int(entries["start"][-1]), partial(self._of_entries, entries)))
        elif step.reported is not None:
            # By conversation, or a reply whose question was left out would seem unasked.
            rows = step.reported[: 10 * BATCH_ROWS]
            is_kept = conversation_keys(rows) % np.uint64(len(rows) // BATCH_ROWS + 1) == 0
            if self._followed(rows := chosen(rows, is_kept & (rows["size"][:, 0] != UNKNOWN))).any():
                self._waiting.append((step.clock, partial(self._of_reported, rows.copy())))
        while self._waiting and (step.paused or step.clock - self._waiting[0][0] > (LATER_WINDOWS + 2) * TICK + GRACE):
            yield self._waiting.popleft()[1]()

    def last_batches(self) -> Iterator[Batch]:
        return self.batches(Step(0, paused=True))
