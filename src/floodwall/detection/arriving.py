"""Windows from flows as routers report them, late and out of order.

They wait in memory for as long as most have lately been late. Those that are later still are dealt with within a
second: a few join the present windows, and many at once are judged by themselves, at their own times.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from floodwall.detection.conversations import GAP, conversation_keys
from floodwall.detection.flow_input import Arrived
from floodwall.detection.joining import OUTLIERS, Joining, chosen, joined
from floodwall.detection.spill import Spill, rows_of
from floodwall.detection.windows import TICK, Step
from floodwall.records.flows import Flows
from floodwall.records.schema import Array
from floodwall.support.clock import steady

MAX_LATENESS, SHORT_FLOW, STRAGGLERS_LIFE = 120 * 10**6, 3 * 10**6, 60 * 10**6
MAX_WAITING_ROWS = 2_000_000  # past which they wait less
FEW_STRAGGLERS = 0.25  # of the flows that came
SAMPLES_WAIT = 50_000  # microseconds; no other half of a conversation is on its way to a sampled packet


class _Part(NamedTuple):
    rows: Array
    first: int  # the earliest start


def _part(rows: Array) -> list[_Part]:
    return [_Part(rows, int(rows["start"].min()))] if len(rows) else []


class Arriving:
    """With a `spill`, all rows are kept there for their verdicts."""

    def __init__(self, spill: Spill | None = None) -> None:
        self._spill, self.joining = spill, Joining(verdicts=bool(spill))
        self._waiting, self._stragglers = list[_Part](), list[Array]()
        self._clock = self._now = self._lateness = 0  # the second goes on while the input is silent
        self._came = 0  # flows, since the stragglers were last dealt with
        self._stragglers_due, self._last_whole_flow = 0.0, -np.inf

    def add(self, flows: Flows, usable: Array, least_grain: int) -> Iterator[Step]:
        rows = rows_of(flows, self._spill.rows if self._spill else 0)
        if self._spill:
            self._spill.add(rows)
        if len(rows := chosen(rows, usable)):
            yield from self._take(rows, least_grain)
        yield Step(self.joining.judged or 0)

    def _take(self, rows: Array, least_grain: int) -> Iterator[Step]:
        starts, ends = rows["start"].copy(), rows["end"].copy()
        self.joining.note_grain(starts, least_grain)
        self._follow(starts, ends)
        if (starts != ends).any() or (rows["sampling"] <= 1).any():
            self._last_whole_flow = self._now
        self._came += len(rows)
        is_late = ends < (self.joining.judged or 0)
        self._waiting += _part(chosen(rows, ~is_late))
        self._stragglers += [chosen(rows, is_late)] if is_late.any() else []
        yield from self._judge(self._clock - self._lateness)
        if steady() > self._stragglers_due:
            yield from self._judge_stragglers()

    def _follow(self, starts: Array, ends: Array) -> None:
        """It waits only for short flows, since the end of a long one shows its rate, and forgets a spell of delay."""
        before, self._clock = self._now, max(self._clock, int(np.quantile(ends, 1 - OUTLIERS, method="lower")))
        self._now = max(self._clock, before)
        late = np.quantile(
            np.maximum.accumulate(ends).clip(before, self._now) - np.maximum(starts, ends - SHORT_FLOW), 0.9
        )
        room = min(MAX_WAITING_ROWS / max(sum(len(part.rows) for part in self._waiting), 1), 1)
        lateness = min(int(max(late, self._lateness - (self._now - before) / 10)), MAX_LATENESS)
        self._lateness = lateness if room == 1 else min(lateness, int(self._lateness * room))

    def after_silence(self, seconds: float) -> Iterator[Step]:
        if self._clock:
            self._now = max(self._now, self._clock + round(seconds * 1e6))
            yield from self._judge(self._now - self._lateness)
            yield from self._judge_stragglers()
        yield Step(self._now - self._lateness)

    def _judge(self, until: int) -> Iterator[Step]:
        """A window waits for any flow that could still join one of its conversations."""
        joining, ready = self.joining, until - (GAP if self._now - self._last_whole_flow < 10 * GAP else SAMPLES_WAIT)
        if joining.judged is None and self._waiting:
            ends = np.concatenate([part.rows["end"] for part in self._waiting])
            joining.judged = max(min(part.first for part in self._waiting), int(ends.min()) - 2 * STRAGGLERS_LIFE)
        if joining.judged is None or ready < joining.judged + TICK:
            return
        due, waiting = list[Array](), list[_Part]()
        for part in self._waiting:
            if part.first < until:
                due.append(chosen(part.rows, is_due := part.rows["start"] < until))
                waiting += _part(chosen(part.rows, ~is_due))
            else:
                waiting.append(part)
        self._waiting = waiting
        joining.open.add(due)
        yield from joining.judge(ready, self._now)
        yield Step(joining.judged, reported=joined(due))

    def _judge_stragglers(self) -> Iterator[Step]:
        self._stragglers_due = steady() + 1
        late, self._stragglers = joined(self._stragglers), []
        are_few, self._came = len(late) < FEW_STRAGGLERS * self._came, 0
        if are_few:  # in windows of their own, they would teach the baselines that it is mostly quiet
            present = (self.joining.judged or 0) + (conversation_keys(late) % np.uint64(10**6)).astype(np.int64)
            moved = present - np.maximum(late["start"], late["end"] - SHORT_FLOW)
            late["start"] += moved
            late["end"] += moved
            self._waiting += _part(late)
        elif len(late):
            since = int(np.maximum(late["start"], late["end"] - STRAGGLERS_LIFE).min())
            until = since + ((int(late["end"].max()) + self.joining.grain - since) // TICK + 1) * TICK
            for step in self.joining.steps(late, since, until, self._now):
                yield Step(step.clock, step.window and replace(step.window, judged=max(step.clock, self._now)))

    def finish(self) -> Iterator[Step]:
        yield from self._judge_stragglers()
        parts = [rows for rows in (self.joining.open.rows, *(part.rows for part in self._waiting)) if len(rows)]
        last = max((int(rows["end"].max()) + self.joining.grain for rows in parts), default=self._now)
        yield from self.joining.closing(self._judge(last + 2 * GAP + 2 * TICK), last)

    def run(self, arrivals: Iterable[Arrived | float]) -> Iterator[Step]:
        """A number is the seconds for which the input has been silent."""
        for arrived in arrivals:
            yield from self.after_silence(arrived) if isinstance(arrived, float) else self.add(*arrived)
        yield from self.finish()
