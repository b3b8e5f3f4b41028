"""Cutting a stream of packets into windows, without waiting for any flow to end."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from floodwall.detection.windows import ACTIVITY, GRACE, LONGEST_REQUEST, MIN_PACKETS, TICK, Step, Window, classify
from floodwall.records.flows import FIN, FLOW, RST
from floodwall.records.normalise import PADDING
from floodwall.records.schema import Array
from floodwall.sources.packets.converting import fill_in
from floodwall.sources.packets.meter import MAX_FLOWS, STEP, Meter, slot_of
from floodwall.support.compiling import AHEAD, compiled, prefetch

REWIND, REWOUND_PACKETS = 1_000_000, 50  # this far back, for this many packets running
# Past either, a window ends early for every destination alike, and the rest of its half second is passed over.
MAX_NEW_FLOWS, MAX_PACKETS = MAX_FLOWS // 3, 4_000_000


@compiled(nogil=True)
def _clock_at(packets: Any, clock: int) -> tuple[Array, bool]:
    """The latest time so far at each packet, so that a late one counts as on time, and whether none is late."""
    times, is_in_order = np.empty(len(packets), np.int64), True
    for at in range(len(packets)):
        is_in_order &= packets[at].time >= clock
        clock = times[at] = max(clock, packets[at].time)
    return times, is_in_order


@compiled(nogil=True)
def _tally(
    numbers: Any, packets: Any, times: Any, start: int, places: Any, active: Any, activity: Any, count: int
) -> int:
    """`places` has each flow's place among the `active` ones, by its slot in the meter. An old one is not believed."""
    blank = np.zeros(1, ACTIVITY)
    for at in range(len(numbers)):
        number, packet = abs(numbers[at]), packets[at]
        slot = slot_of(number, len(places))
        if places[slot] >= count or active[places[slot]] != number:
            places[slot], active[count], activity[count] = count, number, blank[0]
            count += 1
        flow = activity[places[slot]]
        is_reply = numbers[at] < 0  # it multiplies, since a branch would be guessed wrong half of the time
        flow.replies += is_reply
        flow.reply_size += packet.size * is_reply
        flow.packets += not is_reply
        flow.size += packet.size * (not is_reply)
        flow.moment += (times[at] - start) * (not is_reply)
        flow.requests += (not is_reply) & (packet.length > PADDING) & (packet.length <= LONGEST_REQUEST)
    return count


@compiled(nogil=True)
def _as_they_are_now(ring: Any, active: Any, activity: Any, start: int, first_new: int) -> Array:
    flows = np.zeros(len(active), FLOW)
    for at, number in enumerate(active):
        prefetch(ring, slot_of(active[min(at + AHEAD, len(active) - 1)], len(ring)))
        flow, entry, done = flows[at], ring[slot_of(number, len(ring))], activity[at]
        fill_in(flow, entry)
        classify(flow, done)
        done.moment /= max(done.packets, 1)
        done.new, done.served = number >= first_new, start <= entry.served < start + TICK
        done.ended = (entry.flags[0] | entry.flags[1]) & (FIN | RST) > 0 and entry.end < start + TICK
    return flows


def _with_room(kept: Array, rows: int) -> Array:
    """The rest is not yet filled in."""
    grown = np.empty(rows, kept.dtype)
    grown.view(np.uint8)[: kept.nbytes] = kept.view(np.uint8)  # far quicker than field by field
    return grown


class _Pending:
    """A window that is not yet due."""

    def __init__(self, start: int, first_new: int) -> None:
        self.start, self.first_new = start, first_new
        self._active, self._activity, self._count = np.empty(0, np.int64), np.empty(0, ACTIVITY), 0
        self.packets, self.length = 0, TICK
        self.is_closed = False

    @property
    def due(self) -> int:
        return self.start + TICK + GRACE

    def add(self, numbers: Array, packets: Array, times: Array, places: Array, next_number: int) -> None:
        if self.length < TICK or self.is_closed:
            return
        if (needed := self._count + len(numbers)) > len(self._active):
            room = 2 * needed
            self._active = _with_room(self._active[: self._count], room)
            self._activity = _with_room(self._activity[: self._count], room)
        self._count = _tally(numbers, packets, times, self.start, places, self._active, self._activity, self._count)
        self.packets += len(numbers)
        if next_number - self.first_new > MAX_NEW_FLOWS or self.packets > MAX_PACKETS:
            self.length = min(int(times[-1]) - self.start + 1, TICK - 1)

    def close(self, meter: Meter, now: int) -> Step:
        was_closed, self.is_closed = self.is_closed, True
        if self.packets < MIN_PACKETS or was_closed:
            return Step(now)
        activity = self._activity[: self._count]
        rows = _as_they_are_now(meter.ring, self._active[: self._count], activity, self.start, self.first_new)
        return Step(now, Window(self.start, now, rows, activity, self.length))


class Windows:
    """Feeds the meter, and hands over each window when the capture's clock passes its grace."""

    def __init__(self, meter: Meter) -> None:
        self._meter, self._places = meter, np.zeros(len(meter.ring), np.int32)
        self._pending: deque[_Pending] = deque()
        self._clock = self._behind = 0

    def flush(self) -> Iterator[Step]:
        """Hand over what is pending now, because no more packets are coming."""
        while self._pending:
            yield self._pending.popleft().close(self._meter, self._clock)

    def _forward(self, packets: Array, times: Array) -> Iterator[Step]:
        """Take packets whose clock never jumps far back. `times` is that clock at each of them."""
        at, meter, pending = 0, self._meter, self._pending
        while at < len(packets):
            now = int(times[at])
            while pending and now >= (due := pending[0].due):
                yield pending.popleft().close(meter, due)
            if not pending:
                pending.append(_Pending(now, meter.next_number))
            elif now >= pending[-1].start + TICK:
                pending.append(_Pending(pending[-1].start + TICK, meter.next_number))

            end = min(int(np.searchsorted(times, min(pending[-1].start + TICK, pending[0].due))), at + STEP)
            numbers, finished = meter.feed(packets[at:end])
            pending[-1].add(numbers, packets[at:end], times[at:end], self._places, meter.next_number)
            at, self._clock = end, int(times[end - 1])
            for early in pending:  # before the meter's table turns over, and its flows are gone
                if not early.is_closed and meter.next_number - early.first_new > MAX_FLOWS - 2 * STEP:
                    yield early.close(meter, self._clock)
            if len(finished):
                yield Step(self._clock, entries=finished)

    def take(self, packets: Array) -> Iterator[Step]:
        latest, is_in_order = _clock_at(packets, self._clock)
        if len(packets) and is_in_order:
            self._behind = 0
            yield from self._forward(packets, latest)
            return
        gaps = np.diff(packets["time"], prepend=self._clock or packets["time"][:1])
        if len(strays := np.flatnonzero((gaps[:-1] > REWIND) & (gaps[1:] < -REWIND))):  # each has one wrong stamp
            packets = packets.copy()
            packets["time"][strays] = packets["time"][strays + 1]
        while len(packets):
            latest, _ = _clock_at(packets, self._clock)
            # A late packet or two is another interface's clock. Only a run of them is another recording.
            place = np.arange(1, len(packets) + 1)
            run = place - np.maximum.accumulate(np.where(packets["time"] < latest - REWIND, -self._behind, place))
            end = int((run >= REWOUND_PACKETS).argmax()) if run.max() >= REWOUND_PACKETS else len(packets)
            self._behind = int(run[-1]) if end == len(packets) else 0
            yield from self._forward(packets[:end], latest[:end])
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
            yield Step(self._clock, entries=finished)


def steps_over(packets: Array) -> Iterator[Step]:
    """For packets that are already in memory."""
    return Windows(Meter(min(len(packets) + 1, MAX_FLOWS))).run([packets])
