"""Windows from a file of finished flows, which come late and out of order.

They wait on disk until the input's clock has passed them by as much as its flows have been late so far. So an ordered
input is judged as it is read, and a shuffled one at its end. Any that are later still are judged by themselves then.
"""

from collections.abc import Iterator

import numpy as np

from floodwall.detection.conversations import GAP
from floodwall.detection.joining import CHUNK_ROWS, OUTLIERS, Joining
from floodwall.detection.spill import Spill, rows_of
from floodwall.detection.spreading import MAX_LIFE
from floodwall.detection.windows import TICK, Step
from floodwall.records.flows import Flows
from floodwall.records.schema import Array

PATIENCE_ROWS, PATIENCE = 500_000, 300 * 10**6  # it waits for this many, and this many microseconds more
# Open flows for each new one in a step. Each step goes over all that are open, but a larger one needs more memory.
OPEN_TO_NEW = 4
_WAITING = np.dtype([("place", "i8"), ("start", "i8"), ("end", "i8")])


class Recorded:
    def __init__(self, spill: Spill, verdicts: bool) -> None:
        self._spill, self._verdicts, self.joining = spill, verdicts, Joining(verdicts)
        self._waiting: list[Array] = []
        self._clock = self._lateness = self._rows = 0
        self._earliest = 2**62

    def add(self, flows: Flows, usable: Array, least_grain: int) -> Iterator[Step]:
        places = self._spill.add(rows_of(flows, self._rows))
        self._rows += len(flows)
        if not usable.any():
            return
        arrived = np.empty(usable.sum(), _WAITING)
        arrived["place"], arrived["end"] = places[usable], flows.end[usable]
        arrived["start"] = np.maximum(flows.start[usable], arrived["end"] - MAX_LIFE)
        self._waiting.append(arrived)
        self.joining.note_grain(flows.start[usable], least_grain)
        self._clock = max(self._clock, int(np.quantile(arrived["end"], 1 - OUTLIERS, method="lower")))
        earliest = int(np.quantile(arrived["start"], OUTLIERS, method="higher"))
        self._earliest, self._lateness = min(self._earliest, earliest), max(self._lateness, self._clock - earliest)
        until = self._clock - self._lateness - PATIENCE
        if self._rows >= PATIENCE_ROWS and until > self._earliest:
            yield from self._judge(until)

    def finish(self) -> Iterator[Step]:
        while ends := [int(part["end"].max()) for part in (*self._waiting, self.joining.open.rows) if len(part)]:
            last = max(ends) + self.joining.grain
            yield from self.joining.closing(self._judge(last + 2 * GAP + 2 * TICK), last)

    def _judge(self, until: int) -> Iterator[Step]:
        waiting, joining = np.concatenate([np.empty(0, _WAITING), *self._waiting]), self.joining
        is_due = (waiting["start"] < until) & (waiting["end"] >= (joining.judged or 0))
        self._waiting = [] if is_due.all() else [waiting[~is_due]]
        due = waiting[is_due]
        places, starts = (due[name][np.argsort(due["start"], kind="stable")] for name in ("place", "start"))
        del waiting, due
        if joining.judged is None and len(starts):
            joining.judged = int(starts[0])
        at = 0
        while joining.judged is not None:
            end = at + max(CHUNK_ROWS, len(joining.open.rows) // OPEN_TO_NEW)
            # A window waits for any flow that could still join one of its conversations.
            ready = (int(starts[end]) if end < len(starts) else until) - GAP
            joining.open.add([self._spill.read(places[at:end])])
            yield from joining.judge(ready)
            if (at := end) >= len(starts):
                break
        left = sum(map(len, self._waiting))
        if not self._verdicts and self._spill.rows > CHUNK_ROWS + 4 * left:  # or a pipe would fill the disk
            for part in self._waiting or [np.empty(0, _WAITING)]:
                part["place"] = self._spill.keep_only(part["place"])
