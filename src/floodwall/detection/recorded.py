"""Windows from finished flows, which come late and out of order.

They wait on disk until the input's clock has passed them by as much as its flows have been late so far. So an ordered
input is judged as it is read, and a shuffled one at its end. Any that are later still are judged by themselves: live
within a second, and in a file at its end.
"""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from floodwall.detection.conversations import GAP, Conversations, conversation_keys, conversations_in
from floodwall.detection.spill import Spill
from floodwall.detection.spreading import steps_of
from floodwall.detection.windows import TICK, Step
from floodwall.records.flows import UNKNOWN, Flows
from floodwall.records.schema import Array
from floodwall.records.vectors import vector_codes

CHUNK_ROWS = 200_000
PATIENCE_ROWS, PATIENCE = 500_000, 300 * 10**6  # a file waits for this many, and this many microseconds more
MAX_LIVE_LATENESS, SHORT_FLOW, STRAGGLERS_LIFE = 120 * 10**6, 3 * 10**6, 60 * 10**6
MAX_LIFE = 7200 * 10**6  # of a longer flow, only this last part is judged
OUTLIERS = 0.01  # the share of a batch that may have any time without moving the clock
GRAINS = (60 * 10**6, 10**6, 1)  # some sources give times only to the minute, or the second
_WAITING = np.dtype([("place", "i8"), ("start", "i8"), ("end", "i8")])


class Recorded:
    def __init__(self, spill: Spill, live: bool, verdicts: bool) -> None:
        self._spill, self._live, self._verdicts = spill, live, verdicts
        self._waiting: list[Array] = []
        self._open = np.empty(0, spill.layout)  # flows that reach past what has been judged
        self._judged: int | None = None  # all windows before this time have been
        self._clock = self._lateness = self.rows = 0
        self._earliest = 2**62
        self._now: int | None = None  # of a live input, whose clock goes on while it is silent
        self._stragglers_due = 0.0
        self.grain = GRAINS[0]  # of the input's times
        self._codes: list[tuple[Array, Array]] = []

    def add(self, flows: Flows, usable: Array, least_grain: int) -> Iterator[Step]:
        places = self._spill.add(self._spill.rows_of(flows, self.rows))
        self.rows += len(flows)
        if not usable.any():
            return
        waiting = np.empty(usable.sum(), _WAITING)
        waiting["place"], waiting["end"] = places[usable], flows.end[usable]
        waiting["start"] = np.maximum(flows.start[usable], waiting["end"] - MAX_LIFE)
        self._waiting.append(waiting)
        fitting = (grain for grain in GRAINS if grain <= least_grain or not (flows.start[usable] % grain).any())
        self.grain = min(self.grain, next(fitting))
        self._clock = max(self._clock, int(np.quantile(waiting["end"], 1 - OUTLIERS, method="lower")))
        yield from self._follow_live(waiting) if self._live else self._follow_file(waiting)

    def _follow_file(self, arrived: Array) -> Iterator[Step]:
        earliest = int(np.quantile(arrived["start"], OUTLIERS, method="higher"))
        self._earliest, self._lateness = min(self._earliest, earliest), max(self._lateness, self._clock - earliest)
        until = self._clock - self._lateness - PATIENCE
        if self.rows >= PATIENCE_ROWS and until > self._earliest:
            yield from self._judge(until)

    def _follow_live(self, arrived: Array) -> Iterator[Step]:
        """It waits only for short flows, since the end of a long one shows its rate, and forgets a spell of delay."""
        clocks = np.clip(np.maximum.accumulate(arrived["end"]), before := self._now or 0, max(self._clock, before))
        late = np.quantile(clocks - np.maximum(arrived["start"], arrived["end"] - SHORT_FLOW), 0.9)
        self._now = max(self._clock, before)
        self._lateness = min(int(max(late, self._lateness - (self._now - before) / 10)), MAX_LIVE_LATENESS)
        yield from self._judge(self._clock - self._lateness)
        if time.monotonic() > self._stragglers_due:
            yield from self._judge_stragglers()

    def after_silence(self, seconds: float) -> Iterator[Step]:
        self._now = max(self._now or 0, self._clock + round(seconds * 1e6))
        yield from self._judge(self._now - self._lateness)
        yield from self._judge_stragglers()
        yield Step(self._now - self._lateness)

    def _judge_stragglers(self) -> Iterator[Step]:
        """The flows whose windows were judged before they came."""
        self._stragglers_due = time.monotonic() + 1
        waiting = np.concatenate([np.empty(0, _WAITING), *self._waiting])
        if not (is_late := waiting["end"] < (self._judged or 0)).any():
            return
        self._waiting, late = [waiting[~is_late]], waiting[is_late]
        since = int(np.maximum(late["start"], late["end"] - STRAGGLERS_LIFE).min())
        until = since + ((int(late["end"].max()) + self.grain - since) // TICK + 1) * TICK
        for step in self._steps(self._spill.read(late["place"]), since, until):
            yield Step(step.clock, step.window and replace(step.window, judged=max(step.clock, self._now or 0)))

    def finish(self) -> Iterator[Step]:
        while any(map(len, self._waiting)) or len(self._open):
            ends = [int(part["end"].max()) for part in (*self._waiting, self._open) if len(part)]
            last = max(ends) + self.grain
            for step in self._judge(last + 2 * GAP + 2 * TICK):
                # As with packets, handshakes may have been cut off with the input.
                yield Step(now := min(step.clock, last), step.window and replace(step.window, judged=now))
            yield Step(last, paused=True)
            self._judged, self._open = None, self._open[:0]

    def _placed(self, flows: Flows) -> Flows:
        """Coarse times are moved within their grain, both directions of a conversation alike."""
        moved = (conversation_keys(flows) % np.uint64(self.grain)).astype(np.int64) if self.grain > TICK else 0
        return replace(flows, start=flows.start + moved, end=flows.end + moved)

    def _judge(self, until: int) -> Iterator[Step]:
        waiting = np.concatenate([np.empty(0, _WAITING), *self._waiting])
        is_due = (waiting["start"] < until) & (waiting["end"] >= (self._judged or 0))
        self._waiting = [] if is_due.all() else [waiting[~is_due]]
        due = waiting[is_due]
        places, starts = (due[name][np.argsort(due["start"], kind="stable")] for name in ("place", "start"))
        del waiting, due
        if self._judged is None and len(starts):
            self._judged = int(starts[0])
        at = 0
        while self._judged is not None:
            end = at + max(CHUNK_ROWS, len(self._open))
            as_bytes = [part.view(self._spill.as_bytes) for part in (self._open, self._spill.read(places[at:end]))]
            self._open = np.concatenate(as_bytes).view(self._spill.layout)
            # A window waits for any flow that could still join one of its conversations.
            ready = (int(starts[end]) if end < len(starts) else until) - GAP
            yield from self._windows(self._judged, self._judged + (ready - self._judged) // TICK * TICK)
            if (at := end) >= len(starts):
                break
        left = sum(map(len, self._waiting))
        if not self._verdicts and self._spill.rows > CHUNK_ROWS + 4 * left:  # or a pipe would fill the disk
            for part in self._waiting or [np.empty(0, _WAITING)]:
                part["place"] = self._spill.keep_only(part["place"])

    def _windows(self, since: int, until: int) -> Iterator[Step]:
        if until <= since:
            return
        self._judged = until
        if len(self._open):
            yield from self._steps(self._open, since, until)
            ends = self._placed(Flows.from_rows(self._open)).end
            self._open = self._open.take(np.flatnonzero(ends >= until - GAP))

    def _steps(self, rows: Array, since: int, until: int) -> Iterator[Step]:
        flows = self._placed(Flows.from_rows(rows))
        found = conversations_in(flows)
        if self._verdicts:
            codes = np.where(found.is_forward, vector_codes(found.flows)[found.which], UNKNOWN)
            self._codes.append((rows["number"].copy(), codes))
        return steps_of(_within_life(found, flows), flows, since, until, self._now)

    def in_input_order(self) -> Iterator[tuple[Flows, Flows, Array]]:
        """After `finish`: the flows as written and as the windows had them, and the code of each one's vector."""
        codes = np.full(self.rows, UNKNOWN, np.int32)
        for numbers, found in reversed(self._codes):  # a flow's first windows knew most of its conversation
            codes[numbers] = found
        for first in range(0, self.rows, CHUNK_ROWS):
            places = np.arange(first, min(first + CHUNK_ROWS, self.rows))
            written = Flows.from_rows(self._spill.read(places))
            public = np.where(written.public_dst_lo > 0, written.public_dst_lo, written.dst_lo)
            yield written, replace(self._placed(written), dst_lo=public), codes[places]


def _within_life(found: Conversations, rows: Flows) -> Conversations:
    """With only the last MAX_LIFE of each row, at the same rate."""
    share = np.minimum(MAX_LIFE / np.maximum(rows.end - found.start, 1), 1)
    start = np.maximum(found.start, rows.end - MAX_LIFE)
    return replace(found, start=start, packets=np.ceil(found.packets * share), size=found.size * share)
