"""Half a second of activity: what the detector reads, whatever the source."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from floodwall.detection.classifying import has_payload, is_answered, is_echo_reply, vector_code
from floodwall.records.flows import BACKWARD, FORWARD, Flows
from floodwall.records.schema import Array
from floodwall.support.compiling import inlined

TICK = 500_000  # microseconds in a window
GRACE = 300_000  # a window is judged this long after its end, so that its handshakes have had time to finish
MIN_PACKETS = 5  # in a window, for it to be worth a look
LONGEST_REQUEST = 1200  # bytes; larger segments are an upload's
# What a flow did within a window. Counts are scaled by the sampling rate.
ACTIVITY = np.dtype(
    [
        ("packets", "f8"),  # towards its destination
        ("size", "f8"),  # their bytes
        ("moment", "f8"),  # their mean time, in microseconds from the window's start
        ("requests", "f8"),  # those that carry a little data
        ("replies", "f8"),  # packets the other way
        ("reply_size", "f8"),
        ("code", "i4"),  # of its vector
        ("new", "?"),  # whether it began
        ("served", "?"),  # whether its first data came back
        ("ended", "?"),
        # Of the whole flow so far.
        *[(trait, "?") for trait in ("sent_data", "got_data", "is_answered", "is_echo_reply")],
    ],
    align=True,
)


@inlined
def classify(flow: Any, active: Any) -> None:
    active.code, active.is_answered, active.is_echo_reply = vector_code(flow), is_answered(flow), is_echo_reply(flow)
    active.sent_data, active.got_data = has_payload(flow, FORWARD), has_payload(flow, BACKWARD)


@dataclass(frozen=True)
class Window:
    start: int
    judged: int  # the input's clock when it was handed over
    rows: Array  # of FLOW: those that were active, as far as they have got
    activity: Array  # of each
    length: int = TICK  # less under overload, when the rest of each half second is passed over
    is_spread: bool = False  # it is worked out from finished flows
    live_at: int | None = None  # when those were judged, if they come from a live export

    @cached_property
    def flows(self) -> Flows:
        return Flows.from_rows(self.rows)

    @cached_property
    def codes(self) -> Array:
        return self.activity["code"].copy()

    @cached_property
    def packets(self) -> Array:
        return self.activity["packets"].copy()

    @property
    def size(self) -> Array:
        return self.activity["size"]

    @cached_property
    def sampling(self) -> Array:
        return np.maximum(self.rows["sampling"], 1)

    @cached_property
    def is_sampled(self) -> bool:
        return bool((self.sampling > 1).any())

    def lasted(self, moment: Array) -> Array:
        """Microseconds since even traffic with this mean time began: it lies half way from there to the end."""
        until = max(min(self.length, self.judged - self.start), 1000)
        return np.minimum(np.maximum(2 * (until - moment), TICK / 10 if self.is_spread else 1000), until)

    def only(self, kept: Array) -> Window:
        return self.at(np.flatnonzero(kept))

    def at(self, places: Array) -> Window:
        return replace(self, rows=self.rows.take(places), activity=self.activity.take(places))

    @property
    def is_overloaded(self) -> bool:
        return self.length < TICK

    @property
    def cut_short(self) -> bool:
        return self.judged < self.start + TICK + GRACE


@dataclass(frozen=True)
class Step:
    """What happened up to `clock`."""

    clock: int
    window: Window | None = None
    entries: Array | None = None  # of the flows that the meter has let go
    reported: Array | None = None  # the rows of live flows that have now had their first window
    paused: bool = False  # the input has ended or jumped, so nothing that was going on still is
