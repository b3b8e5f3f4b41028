"""Cutting a stream of packets into half-second windows of activity, without waiting for any flow to end."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from floodwall.records.flows import FORWARD, Flows
from floodwall.records.schema import Array, Columns
from floodwall.sources.packets.converting import core_of, flows_of
from floodwall.sources.packets.meter import STEP, Meter

TICK = 500_000  # microseconds in a window
GRACE = 400_000  # a window is judged this long after its end, so that its handshakes have had time to finish
REWIND, REWOUND_PACKETS = 1_000_000, 50  # this far back, for this many packets running
MIN_PACKETS = 10  # in a window, for it to be worth a look
MAX_PACKETS = 400_000  # of a window are kept; beyond that they are only counted


@dataclass(frozen=True)
class Window:
    start: int
    judged: int  # the capture's clock when it was handed over
    flows: Flows  # those that sent packets towards their destination, as far as they have got
    new: Array  # whether each began in this window
    packets: Array  # how many each sent in it
    size: Array  # and their bytes
    core: Callable[[Array], Columns] | None  # the records of some of the flows, by position, if the source has them
    is_spread: bool = False  # it is worked out from finished flows
    live_at: int | None = None  # when those were judged, if they come from a live export
    scale: float = 1.0  # what the counts must be multiplied by, if packets were left out

    @cached_property
    def is_sampled(self) -> bool:
        return bool((self.flows.sampling > 1).any())

    @cached_property
    def samples(self) -> Array:
        """How many of each flow's packets were really seen."""
        return self.packets / np.maximum(self.flows.sampling, 1) if self.is_sampled else self.packets

    def flows_behind(self, members: Array) -> float:
        """A flow of which one packet was sampled stands for all those like it that were missed."""
        if not self.is_sampled:
            return len(members)
        is_lone = self.flows.packets[members, FORWARD] <= 1
        return float(np.where(is_lone, np.maximum(self.flows.sampling[members], 1), 1).sum())

    @property
    def cut_short(self) -> bool:
        return self.judged < self.start + TICK + GRACE


@dataclass(frozen=True)
class Step:
    """What happened up to `clock`."""

    clock: int
    window: Window | None = None
    finished: Flows | None = None  # flows that the meter has let go
    paused: bool = False  # the input has ended or jumped, so nothing that was going on still is


class _Pending:
    """The packets of a window that is not yet due."""

    def __init__(self, start: int, first_new: int) -> None:
        self.start, self.first_new = start, first_new
        self.parts: deque[tuple[Array, Array]] = deque()
        self.kept = self.seen = 0

    def add(self, numbers: Array, sizes: Array) -> None:
        self.parts.append((numbers, sizes))
        self.kept, self.seen = self.kept + len(numbers), self.seen + len(numbers)
        while self.kept > MAX_PACKETS:
            self.kept -= len(self.parts.popleft()[0])

    def close(self, meter: Meter, now: int) -> Step:
        if self.seen < MIN_PACKETS:
            return Step(now)
        numbers, sizes = (np.concatenate(column) for column in zip(*self.parts, strict=True))
        forward = numbers > 0
        active, which, packets = np.unique(numbers[forward], return_inverse=True, return_counts=True)
        entries = meter.peek(active)
        window = Window(
            start=self.start,
            judged=now,
            flows=flows_of(entries),
            new=active >= self.first_new,
            packets=packets,
            size=np.bincount(which, sizes[forward], len(active)),
            core=lambda rows: core_of(entries[rows]),
            scale=self.seen / self.kept,
        )
        return Step(now, window)


class Windows:
    """Feeds the meter, and hands over each window when the capture's clock passes its grace."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._pending: deque[_Pending] = deque()
        self._clock = self._behind = 0

    def flush(self) -> Iterator[Step]:
        """Hand over what is pending now, because no more packets are coming."""
        while self._pending:
            yield self._pending.popleft().close(self._meter, self._clock)

    def _forward(self, packets: Array) -> Iterator[Step]:
        """Take packets whose clock never jumps far back. One that is a little late counts as on time."""
        times = np.maximum(np.maximum.accumulate(packets["time"]), self._clock)
        at = 0
        while at < len(packets):
            now = int(times[at])
            while self._pending and now >= (due := self._pending[0].start + TICK + GRACE):
                yield self._pending.popleft().close(self._meter, due)
            if not self._pending:
                self._pending.append(_Pending(now, self._meter.next_number))
            elif now >= self._pending[-1].start + TICK:
                self._pending.append(_Pending(self._pending[-1].start + TICK, self._meter.next_number))

            until = min(self._pending[-1].start + TICK, self._pending[0].start + TICK + GRACE)
            end = min(int(np.searchsorted(times, until)), at + STEP)
            numbers, finished = self._meter.feed(packets[at:end])
            self._pending[-1].add(numbers, packets["size"][at:end].copy())
            at, self._clock = end, int(times[end - 1])
            if len(finished):
                yield Step(self._clock, finished=flows_of(finished))

    def take(self, packets: Array) -> Iterator[Step]:
        while len(packets):
            latest = np.maximum(np.maximum.accumulate(packets["time"]), self._clock)
            # A late packet or two is another interface's clock. Only a run of them is another recording.
            place = np.arange(1, len(packets) + 1)
            run = place - np.maximum.accumulate(np.where(packets["time"] < latest - REWIND, -self._behind, place))
            end = int((run >= REWOUND_PACKETS).argmax()) if run.max() >= REWOUND_PACKETS else len(packets)
            self._behind = int(run[-1]) if end == len(packets) else 0
            yield from self._forward(packets[:end])
            if len(packets := packets[end:]):  # recordings joined end to end
                yield from self.flush()
                yield Step(self._clock, paused=True)
                self._clock = int(packets["time"][0])

    def run(self, chunks: Iterable[Array | float]) -> Iterator[Step]:
        """A number among the chunks is the seconds for which a live input has been silent."""
        for chunk in chunks:
            if isinstance(chunk, float):
                yield from self.flush()
                yield Step(self._clock + round(chunk * 1e6))
            else:
                yield from self.take(chunk)
        yield from self.flush()
        yield Step(self._clock, paused=True)
        for finished in self._meter.drain():
            yield Step(self._clock, finished=flows_of(finished))


def steps_over(packets: Array) -> Iterator[Step]:
    """For packets that are already in memory."""
    return Windows(Meter(max(len(packets), 1))).run([packets])
