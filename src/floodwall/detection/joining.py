"""Flows that have ended, joined and spread into windows once no more of their time are awaited."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from floodwall.detection.classifying import vector_codes
from floodwall.detection.conversations import GAP, Conversations, conversation_keys, conversations_in
from floodwall.detection.holding import Held
from floodwall.detection.spill import AS_BYTES, Spill
from floodwall.detection.spreading import steps_of
from floodwall.detection.windows import TICK, Step
from floodwall.records.flows import FLOW, UNKNOWN, Flows
from floodwall.records.schema import Array

CHUNK_ROWS = 200_000
OUTLIERS = 0.01  # the share of a batch that may have any time without moving the clock
GRAINS = (60 * 10**6, 10**6, 1)  # some sources give times only to the minute, or the second
NO_ROWS = np.empty(0, FLOW)


def joined(parts: Any) -> Array:
    return np.concatenate([part.view(AS_BYTES) for part in (NO_ROWS, *parts)]).view(FLOW)


def chosen(rows: Array, which: Array) -> Array:
    return rows if which.all() else rows.view(AS_BYTES).compress(which).view(FLOW)


def codes_of_rows(found: Conversations) -> Array:
    """A reply's is UNKNOWN."""
    return np.where(found.parts["is_forward"], vector_codes(found.rows)[found.parts["which"]], UNKNOWN)


class Joining:
    """With `verdicts`, it remembers each row's vector."""

    def __init__(self, verdicts: bool) -> None:
        self.open = Held()  # flows that reach past what has been judged
        self.judged: int | None = None  # all windows before this time have been
        self.grain = GRAINS[0]  # of the input's times
        self._codes: list[tuple[Array, Array]] | None = [] if verdicts else None

    def note_grain(self, starts: Array, least_grain: int) -> None:
        if self.grain > 1:
            fitting = (grain for grain in GRAINS if grain <= least_grain or not (starts % grain).any())
            self.grain = min(self.grain, next(fitting))

    def placed(self, rows: Array) -> Array:
        """Coarse times are moved within their grain, both directions of a conversation alike."""
        if self.grain <= TICK:
            return rows
        rows, moved = joined([rows]), (conversation_keys(rows) % np.uint64(self.grain)).astype(np.int64)
        rows["start"] += moved
        rows["end"] += moved
        return rows

    def steps(self, rows: Array, since: int, until: int, now: int | None = None) -> Iterator[Step]:
        found = conversations_in(self.placed(rows))
        if self._codes is not None:
            self._codes.append((rows["number"].copy(), codes_of_rows(found)))
        return steps_of(found, since, until, now)

    def judge(self, ready: int, now: int | None = None) -> Iterator[Step]:
        """The whole windows before `ready`, of the flows that have been added to `open`."""
        if (since := self.judged) is None or (until := since + (ready - since) // TICK * TICK) <= since:
            return
        self.judged = until
        if len(rows := self.open.rows):
            yield from self.steps(rows, since, until, now)
            self.open.keep(self.placed(rows)["end"] >= until - GAP)

    def closing(self, steps: Iterator[Step], last: int) -> Iterator[Step]:
        """As with packets, handshakes may have been cut off with the input, which ended at `last`."""
        for step in steps:
            yield Step(now := min(step.clock, last), step.window and replace(step.window, judged=now))
        yield Step(last, paused=True)
        self.judged, self.open = None, Held()

    def in_input_order(self, spill: Spill) -> Iterator[tuple[Flows, Array, Array]]:
        """At the end: the flows as written and as the windows had them, and the code of each one's vector."""
        codes = np.full(spill.rows, UNKNOWN, np.int32)
        for numbers, found in reversed(self._codes or ()):  # a flow's first windows knew most of its conversation
            codes[numbers] = found
        for first in range(0, spill.rows, CHUNK_ROWS):
            places = np.arange(first, min(first + CHUNK_ROWS, spill.rows))
            placed = joined([self.placed(written := spill.read(places))])
            placed["dst_lo"] = np.where(placed["public_dst_lo"] > 0, placed["public_dst_lo"], placed["dst_lo"])
            yield Flows.from_rows(written), placed, codes[places]
