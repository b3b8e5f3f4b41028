"""From packets to flows, cut as the 2018 Java CICFlowMeter cuts them.

Flows sit in a ring, numbered in order of their first packet. Hash chains run from newer to older
flows and end where the ring has been overwritten, so nothing is ever deleted and a flood of
spoofed sources only makes the oldest flows leave early.
"""

import secrets
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from floodwall.records.flows import ENDPOINTS, FIN, RST
from floodwall.records.normalise import PADDING
from floodwall.records.schema import FLOW_TIMEOUT, TCP, Array
from floodwall.support.compiling import AHEAD, compiled, inlined, prefetch

MAX_FLOWS = 1 << 20
STEP = 1 << 16  # packets a call; the ring has this many spare slots, so none is reused before it is read

ENTRY = np.dtype(
    [
        *ENDPOINTS,
        ("first_flags", "u1"),
        ("later_flags", "u1"),  # of later forward packets, resets aside
        ("flags", "u1", 2),  # all of each side's
        ("closed", "?"),
        ("sequel", "?"),  # it follows another flow between the same ends
        ("window", "i4"),
        ("older", "i8"),  # the next flow in the hash chain
        ("start", "i8"),
        ("end", "i8"),
        ("served", "i8"),  # when the first data came back, or 0
        ("gap_max", "f4"),
        ("gap_squares", "f8"),
        ("fwd_gap_squares", "f8"),
        # Forward, then backward. Times count from the flow's start.
        ("packets", "i4", 2),
        ("len_min", "i4", 2),
        ("len_max", "i4", 2),
        ("first", "i4", 2),
        ("last", "i4", 2),
        ("side_gap_max", "i4", 2),
        ("bytes", "f8", 2),
        ("len_squares", "f8", 2),
    ],
    align=True,
)
_TAIL, _HEAD, _EVICTED = range(3)


@inlined
def _hash_end(hi: Any, lo: Any, port: Any, salt: Any) -> Any:
    value = (hi ^ salt) * np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ (value >> np.uint64(32)) ^ lo) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(32)) ^ np.uint64(port)) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(32))


@inlined
def _ways(flow: Any, packet: Any) -> tuple[bool, bool]:
    """Whether the packet goes the flow's way, and whether the other way. It has no branch, as `_add` has few."""
    along = (packet.src_lo ^ flow.src_lo) | (packet.src_hi ^ flow.src_hi) | (packet.src_port ^ flow.src_port)
    along |= (packet.dst_lo ^ flow.dst_lo) | (packet.dst_hi ^ flow.dst_hi) | (packet.dst_port ^ flow.dst_port)
    against = (packet.src_lo ^ flow.dst_lo) | (packet.src_hi ^ flow.dst_hi) | (packet.src_port ^ flow.dst_port)
    against |= (packet.dst_lo ^ flow.src_lo) | (packet.dst_hi ^ flow.src_hi) | (packet.dst_port ^ flow.src_port)
    is_same_protocol = flow.protocol == packet.protocol
    return is_same_protocol & (along == 0), is_same_protocol & (against == 0)


@inlined
def _open(flow: Any, packet: Any, ends: Any) -> None:
    flow.src_hi, flow.src_lo, flow.src_port = ends.src_hi, ends.src_lo, ends.src_port
    flow.dst_hi, flow.dst_lo, flow.dst_port = ends.dst_hi, ends.dst_lo, ends.dst_port
    flow.protocol, flow.first_flags = packet.protocol, packet.flags
    flow.window = packet.window if packet.protocol == TCP else -1
    flow.start = flow.end = packet.time


@inlined
def _add(flow: Any, packet: Any, side: int) -> None:
    """Conditions multiply here, since the processor would guess wrong at every other branch."""
    gap = max(packet.time - flow.end, 0)  # a packet out of order counts as simultaneous
    flow.end += gap
    flow.gap_max = max(flow.gap_max, np.float32(gap))
    flow.gap_squares += float(gap) ** 2
    now, is_first, is_forward = flow.end - flow.start, flow.packets[side] == 0, side == 0
    side_gap = (now - flow.last[side]) * (not is_first)
    flow.first[side] += now * is_first
    flow.last[side] = now
    flow.side_gap_max[side] = max(flow.side_gap_max[side], side_gap)
    flow.fwd_gap_squares += float(side_gap * is_forward) ** 2
    flow.packets[side] += 1
    flow.flags[side] |= packet.flags
    flow.later_flags |= packet.flags * (is_forward & (not is_first) & (packet.flags & RST == 0))
    flow.served += flow.end * ((not is_forward) & (packet.length > PADDING) & (flow.served == 0))
    flow.len_min[side] = min(flow.len_min[side] + packet.length * is_first, packet.length)
    flow.len_max[side] = max(flow.len_max[side], packet.length)
    flow.bytes[side] += packet.length
    flow.len_squares[side] += float(packet.length) ** 2


@inlined
def _buckets_of(packets: Any, count: int, salt: Any) -> Array:
    """With room at the end, for looking ahead."""
    places = np.zeros(len(packets) + 2 * AHEAD, np.uint32)
    for at in range(len(packets)):
        packet = packets[at]
        both = _hash_end(packet.src_hi, packet.src_lo, packet.src_port, salt)
        both += _hash_end(packet.dst_hi, packet.dst_lo, packet.dst_port, salt)
        places[at] = both & np.uint64(count - 1)
    return places


@inlined
def slot_of(number: int, size: int) -> Any:
    """Where a flow is in a ring of this size."""
    return np.uint64(number) % np.uint64(size)


@compiled(nogil=True)
def _feed(packets: Any, ring: Any, buckets: Any, state: Any, salt: Any, numbers: Any) -> None:
    size, blank, places = len(ring), np.zeros(1, ring.dtype), _buckets_of(packets, len(buckets), salt)
    tail, head = state[_TAIL], state[_HEAD]
    oldest = ring[slot_of(tail, size)]
    for at in range(len(packets)):
        prefetch(buckets, places[at + 2 * AHEAD])
        coming = buckets[places[at + AHEAD]]
        prefetch(ring, slot_of(coming if coming > head - size else 0, size))

        packet = packets[at]
        # The absolute value copes with captures that were joined out of order.
        while tail < head and abs(packet.time - oldest.start) > FLOW_TIMEOUT:
            tail += 1
            oldest = ring[slot_of(tail, size)]

        bucket = places[at]
        number, side, flow = buckets[bucket], -1, oldest
        while number > max(head - size, 0):
            flow = ring[slot_of(number, size)]
            along, against = _ways(flow, packet)
            if along | against:
                side = 1 - along
                break
            number = flow.older

        unfinished = side >= 0 and not flow.closed
        if unfinished and number >= tail and abs(packet.time - flow.start) <= FLOW_TIMEOUT:
            _add(flow, packet, side)
            flow.closed = (packet.protocol == TCP) & (packet.flags & FIN != 0)
        else:
            if head - tail == size - STEP:
                state[_EVICTED] += not oldest.closed
                tail += 1
                oldest = ring[slot_of(tail, size)]
            ring[slot_of(head, size)] = blank[0]
            fresh = ring[slot_of(head, size)]
            # A flow that continues a timed-out one keeps its orientation, whoever speaks first.
            if unfinished:
                _open(fresh, packet, flow)
            else:
                _open(fresh, packet, packet)
            _add(fresh, packet, 0)
            fresh.sequel, side = side >= 0, 0
            fresh.older, buckets[bucket] = buckets[bucket], head
            number, head = head, head + 1
        numbers[at] = number * (1 - 2 * side)
    state[_TAIL], state[_HEAD] = tail, head


@compiled(nogil=True)
def _flows_between(ring: Any, first: int, end: int) -> Array:
    flows = np.empty(end - first, ring.dtype)
    for at in range(len(flows)):
        flows[at] = ring[slot_of(first + at, len(ring))]
    return flows


class Meter:
    """Holds at most `max_flows` flows, and hands back finished ones in order of their start."""

    def __init__(self, max_flows: int = MAX_FLOWS) -> None:
        self.ring = np.zeros(max_flows + STEP, ENTRY)
        self._buckets = np.zeros(1 << (2 * max_flows - 1).bit_length(), np.int64)
        self._state = np.array([1, 1, 0])  # flows are numbered from 1, so 0 is an empty bucket
        self._salt = np.uint64(secrets.randbits(64))  # so that no sender can aim at one chain

    @property
    def evicted(self) -> int:
        """Flows that a full table cut short."""
        return int(self._state[_EVICTED])

    @property
    def next_number(self) -> int:
        return int(self._state[_HEAD])

    def feed(self, packets: Array) -> tuple[Array, Array]:
        """Take up to STEP packets. Return each one's flow number, negative for a reply, and the flows now finished."""
        if len(packets) > STEP:
            raise ValueError(f"expected at most {STEP} packets, got {len(packets)}")
        tail, numbers = self._state[_TAIL], np.empty(len(packets), np.int64)
        _feed(packets, self.ring, self._buckets, self._state, self._salt, numbers)
        return numbers, _flows_between(self.ring, tail, self._state[_TAIL])

    def drain(self) -> Iterator[Array]:
        """Finish every open flow."""
        tail, head = self._state[_TAIL], self._state[_HEAD]
        self._state[_TAIL] = head
        for start in range(tail, head, STEP):
            yield _flows_between(self.ring, start, min(start + STEP, head))

    def run(self, chunks: Iterable[Array]) -> Iterator[Array]:
        """Every flow in a stream of packets."""
        for chunk in chunks:
            for start in range(0, len(chunk), STEP):
                if len(finished := self.feed(chunk[start : start + STEP])[1]):
                    yield finished
        yield from self.drain()
