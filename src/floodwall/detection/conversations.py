"""Joining flows into conversations. A router reports each direction apart, a long flow in parts, and some twice."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from floodwall.records.flows import ACK, BACKWARD, FIN, FORWARD, PSH, SYN, UNKNOWN, Flows, Handshake
from floodwall.records.hashing import mix
from floodwall.records.schema import FRAGMENT, TCP, UDP, Array
from floodwall.records.vectors import carries_data, is_echo_reply
from floodwall.support.compiling import compiled

GAP = 1_000_000  # microseconds of silence, after which the same ends begin another conversation
HEADERS = 40  # bytes a packet, which a meter's records leave out
LARGEST_PACKET = 1500


@dataclass(frozen=True)
class Conversations:
    flows: Flows  # one for each, from the end that opened it
    opening: Array  # the row of its first flow
    # For each row.
    which: Array  # its conversation
    is_forward: Array
    start: Array  # of what it adds to the earlier reports of its flow
    packets: Array  # that it adds towards its conversation's destination, not yet scaled
    size: Array


def _ends(flows: Flows) -> tuple[Array, Array]:
    has_ports = (flows.protocol == TCP) | (flows.protocol == UDP)  # others have ICMP's type there, or nothing
    source = mix(mix(mix(flows.src_hi) ^ flows.src_lo) ^ flows.src_port * has_ports)
    return source, mix(mix(mix(flows.dst_hi) ^ flows.dst_lo) ^ flows.dst_port * has_ports)


def conversation_keys(flows: Flows) -> Array:
    """The same for both directions."""
    return np.add(*_ends(flows)) + flows.protocol


@compiled(nogil=True)
def _join(order: Any, keys: Any, side: Any, observer: Any, is_total: Any, start: Any, end: Any, counts: Any) -> Any:
    """Number each row's conversation, and take out of its `start` and `counts` what was reported before."""
    which, number, latest = np.empty(len(order), np.int64), -1, 0
    previous, began, reported = np.full(2, -1), np.zeros(2, np.int64), np.zeros((2, counts.shape[1]))  # by side
    for at, row in enumerate(order):
        if at == 0 or keys[row] != keys[order[at - 1]] or start[row] > latest + GAP:
            number, latest, previous[:] = number + 1, end[row], -1
        which[row], latest, mine = number, max(latest, end[row]), side[row]
        before = previous[mine]
        if before >= 0 and observer[row] != observer[before] and start[row] <= end[before] + GAP:
            if counts[row].sum() <= counts[before].sum():  # two routers on one path: whichever saw more counts
                counts[row] = 0
                continue
            counts[before], before = 0, -1
        goes_on = before >= 0 and start[row] == began[mine] and (is_total[row] or start[row] < end[before] < end[row])
        began[mine], previous[mine] = start[row], row
        if goes_on:
            start[row] = end[before]
        for column in range(counts.shape[1]):
            count = counts[row, column]
            if goes_on and is_total[row]:
                counts[row, column] = max(count - reported[mine, column], 0)
            reported[mine, column] = count
    return which


def _counts(rows: Flows) -> Array:
    """[rows, 4]: packets each way, then whole bytes each way. Bytes alone imply at least some packets."""
    size = np.where(rows.size == UNKNOWN, rows.payload + HEADERS * rows.packets, rows.size)
    packets = np.where(rows.packets > 0, rows.packets, np.ceil(size / LARGEST_PACKET))
    return np.column_stack([packets, size]).astype(np.float64) * ~rows.is_recount[:, None]


def _handshakes(flows: Flows) -> Array:
    """From the flags that the opener sent, where the source has them and no word of its own."""
    flags = flows.flags[:, FORWARD]
    opened, acknowledged, went_on = flags & SYN > 0, flags & ACK > 0, flags & (PSH | FIN) > 0
    # SYN and ACK together are a client's whole handshake, or a server's half of one.
    from_a_server = (flows.packets[:, FORWARD] == 1) | (flows.src_port < flows.dst_port)
    cases: list[tuple[Array, Array | int]] = [
        (flows.handshake != UNKNOWN, flows.handshake),
        ((flows.protocol != TCP) | (flags == UNKNOWN), UNKNOWN),
        (opened & ~acknowledged, Handshake.HALF_OPEN),
        (opened & from_a_server & ~went_on & ~carries_data(flows), Handshake.UNSOLICITED),
        (opened, Handshake.COMPLETE),
    ]
    return np.select([when for when, _ in cases], [then for _, then in cases], Handshake.MIDSTREAM).astype(np.int8)


def _turned(flows: Flows, turn: Array) -> dict[str, Array]:
    pairs = [(f"src_{part}", f"dst_{part}") for part in ("hi", "lo", "port")]
    swaps = [*pairs, *((second, first) for first, second in pairs)]
    return {name: np.where(turn, getattr(flows, other), getattr(flows, name)) for name, other in swaps}


def conversations_in(rows: Flows) -> Conversations:
    source, destination = _ends(rows)
    keys, side = source + destination + rows.protocol, (source > destination).astype(np.int64)
    order, start, counts = np.lexsort((rows.end, rows.start, keys)), rows.start.copy(), _counts(rows)
    observers = mix(rows.exporter_hi) ^ rows.exporter_lo
    which = _join(order, keys, side, observers, rows.is_total.copy(), start, rows.end.copy(), counts)
    # Numbered anew by their first rows, so that those of one window lie together in memory.
    edges = np.flatnonzero(np.diff(which[order], prepend=-1))
    by_time = np.argsort(order[edges])
    opening, which = order[edges][by_time], np.argsort(by_time)[which]
    with_first = side == side[opening][which]

    def over_each(values: Array, combine: np.ufunc) -> Array:
        return combine.reduceat(values.take(order, axis=0), edges).take(by_time, axis=0)

    def both_ways(values: Array, combine: np.ufunc) -> Array:
        """As each conversation's first row faces."""
        return over_each(np.where(with_first[:, None], values, values[:, ::-1]), combine)

    first, packets = rows.take(opening), both_ways(counts[:, :2], np.add)
    flags = both_ways(np.maximum(rows.flags, 0), np.bitwise_or)
    # Which end opened it is plain from a lone SYN or from who spoke first. Otherwise, a client has the higher port.
    lone_syn = flags & (SYN | ACK) == SYN
    answered_at = over_each(np.where(with_first, np.iinfo(np.int64).max, rows.start), np.minimum)
    in_doubt = (answered_at == first.start) | ((first.sampling > 1) & (packets[:, BACKWARD] > 0))
    by_port = (first.src_port < first.dst_port) & ~lone_syn[:, FORWARD]
    turn = (packets[:, FORWARD] == 0) | (in_doubt & (lone_syn[:, BACKWARD] | by_port))
    turn |= is_echo_reply(first) & (packets[:, BACKWARD] > 0)

    # Some routers export 0 for all flags. It means none only in a sampled header, or beside a side that has some.
    has_flags = ((first.window != UNKNOWN) & (first.flags[:, FORWARD] != UNKNOWN)) | (flags.max(axis=1) > 0)

    def facing(values: Array) -> Array:
        return np.where(turn[:, None], values[:, ::-1], values)

    flows = replace(
        first,
        **_turned(first, turn),
        end=over_each(rows.end, np.maximum),
        icmp_type=np.where(turn, np.int16(UNKNOWN), first.icmp_type),
        packets=facing(packets),
        size=facing(both_ways(counts[:, 2:], np.add)),
        longest_payload=facing(both_ways(rows.longest_payload, np.maximum)),
        flags=facing(np.where(has_flags[:, None], flags, UNKNOWN)),
    )
    is_fragment = (flows.protocol == UDP) & (flows.src_port | flows.dst_port == 0) & (first.size[:, FORWARD] != UNKNOWN)
    flows = replace(
        flows,
        handshake=_handshakes(flows),
        protocol=np.where(is_fragment, np.uint8(FRAGMENT), flows.protocol),  # as routers report later fragments
        dst_lo=np.where((flows.public_dst_lo > 0) & ~turn, flows.public_dst_lo, flows.dst_lo),
    )
    is_forward = with_first != turn[which]
    sent, size = (np.where(is_forward, counts[:, at], counts[:, at + 1]) for at in (0, 2))
    return Conversations(flows, opening, which, is_forward, start, sent, size)
