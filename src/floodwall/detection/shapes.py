"""The shape of a row's traffic: who sends it, to where, in what sizes, and whether it is answered."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from floodwall.detection.features import Shape
from floodwall.detection.measures import WEB
from floodwall.detection.rows import effective_number
from floodwall.detection.tables import address_keys, grouped, mix
from floodwall.detection.windows import Window
from floodwall.records.flows import ACK, BACKWARD, FORWARD, RST, UNKNOWN, Handshake
from floodwall.records.networks import Networks
from floodwall.records.schema import TCP, UDP, Array
from floodwall.records.vectors import (
    ICMP_ERROR,
    REFLECTS,
    Kind,
    kinds_of,
    port_set,
)
from floodwall.support.compiling import compiled

_TCP_ONLY = port_set(21, 22, 23, 25, 80, 110, 143, 179, 993, 8080)
_IS_SERVICE = REFLECTS | (np.arange(65536) < 1024)
_ANY_TCP, _ANY_OTHER = 1 << 30, 1 << 31


@register_jitable
def _can_be_answered(kinds: Array) -> Array:
    """The others get only resets."""
    return (kinds != Kind.STRAY_TCP) & (kinds != Kind.SYN_ACK)


def _channel(protocol: Array, own_port: Array, other_port: Array) -> Array:
    """What a host's traffic in the two directions has in common, whichever flows happen to be sampled."""
    is_client = _IS_SERVICE[other_port] & ~_IS_SERVICE[own_port]
    return protocol.astype(np.int64) << 17 | is_client << 16 | np.where(is_client, other_port, own_port)


def _answered_by_sums(window: Window, sent: Array, replies: Array) -> Array:
    """For each flow, how much its destination sends for what it gets on the same channel, up to 1. In packets or bytes.

    A sample seldom has both sides of a conversation, and an error never travels in the flow that caused it.
    """
    flows, codes = window.flows, window.codes
    kinds, is_tcp = kinds_of(codes), flows.protocol == TCP
    is_reset = (kinds == Kind.STRAY_TCP) & (flows.flags[:, FORWARD] != UNKNOWN) & (flows.flags[:, FORWARD] & RST > 0)
    is_reaction = is_reset | (kinds == Kind.SYN_ACK) | (codes == ICMP_ERROR) | window.activity["is_echo_reply"]
    provokes = ~is_reaction & ~(is_tcp & window.activity["sent_data"]) & (flows.packets[:, BACKWARD] == 0)
    anything, source = np.where(is_tcp, _ANY_TCP, _ANY_OTHER), address_keys(*flows.sources)
    arriving = np.where(is_reaction, anything, _channel(flows.protocol, flows.dst_port, flows.src_port))
    leaving = _channel(flows.protocol, flows.src_port, flows.dst_port)
    ends = np.concatenate([address_keys(*flows.destinations), source, source])
    channels = grouped(mix(ends ^ np.concatenate([arriving, leaving, anything]).astype(np.uint64)))
    back = channels.sum(np.concatenate([replies * _can_be_answered(kinds), sent * ~is_reaction, sent * provokes]))
    own = channels.which[: len(codes)]
    return np.minimum(back[own] / np.maximum(np.bincount(own, sent)[own], 1), 1)


@compiled(nogil=True)
def _number_of(row: Any, parts: Any, samples: Any, seen: Any, is_sampled: Any) -> Array:
    sizes, squares = np.zeros(len(parts.first)), np.zeros(len(seen))
    for at, part in enumerate(parts.which):
        sizes[part] += samples[at]
    for part, at in enumerate(parts.first):
        squares[row[at]] += sizes[part] ** 2
    # Few samples of many parts would seem to be few parts, so there the estimate goes by their repeats.
    return np.where(is_sampled, seen * (seen - 1) / (squares - seen + 0.5), effective_number(squares, seen))


@compiled(nogil=True)
def _within(row: Any, values: Any) -> Array:
    """A key for each value in each row."""
    keys = np.empty(len(row), np.uint64)
    for at in range(len(row)):
        keys[at] = mix(mix(np.uint64(row[at])) ^ values[at])
    return keys


@compiled(nogil=True)
def _senders_of(flows: Any, places: Any) -> Array:
    return np.array([address_keys(flows[at].src_hi, flows[at].src_lo) for at in places])


class Members:
    """Some of a window's flows, each with the number of its `row`. No number is left out."""

    def __init__(self, window: Window, places: Array, row: Array) -> None:
        self.window, self._places, self.row = window, places, row
        self.activity, self._sampling = window.activity.take(places), window.sampling[places]
        self.samples = self.activity["packets"] / self._sampling
        self.seen = np.bincount(row, self.samples).astype(float)  # of no flows it gives integers, a new type to Numba
        self._is_sampled = np.bincount(row, self._sampling > 1) > 0

    def number_of(self, values: Array) -> Array:
        parts = grouped(_within(self.row, values.astype(np.uint64, copy=False)))
        return _number_of(self.row, parts, self.samples, self.seen, self._is_sampled)

    def senders(self) -> Array:
        return self.number_of(_senders_of(self.window.rows, self._places))

    def sizes(self) -> Array:
        return self.number_of(self.activity["size"] / self.activity["packets"])

    def _or_by_sums(self, own: Array, sent: str, replies: str, whole: Array | int) -> Array:
        """What each flow shows by itself, unless it is sampled or an error."""
        if not (by_sums := (self._sampling > 1) | (self.activity["code"] == ICMP_ERROR)).any():
            return own
        shares = _answered_by_sums(self.window, self.window.activity[sent], self.window.activity[replies])
        return np.where(by_sums, shares[self._places] * whole, own)

    def answered(self) -> Array:
        own = self.activity["is_answered"] & _can_be_answered(kinds_of(self.activity["code"]))
        return np.bincount(self.row, self._or_by_sums(own, "packets", "replies", 1) * self.samples) / self.seen

    def returned(self) -> Array:
        back = self._or_by_sums(self.activity["reply_size"], "size", "reply_size", self.activity["size"])
        return np.bincount(self.row, back) / np.bincount(self.row, self.activity["size"]).clip(1)


_SHARES = (
    *("refused", "lone", "retried", "completed", "odd_flags"),
    *("reactions", "same_ports", "misdirected", "web", "unserved"),
)


@compiled(nogil=True)
def _count_traits(flows: Any, activity: Any, places: Any, row: Any, rows: int) -> tuple[Array, Array]:
    """[rows, _SHARES], as counts; and each member's source port, port and host."""
    counts, ends = np.zeros((rows, len(_SHARES))), np.empty((3, len(places)), np.uint64)
    for member, at in enumerate(places):
        flow, active = flows[at], activity[at]
        is_tcp, flags, is_web = flow.protocol == TCP, flow.flags[FORWARD], WEB[flow.dst_port]
        is_complete = is_tcp and flow.handshake == Handshake.COMPLETE
        traits = (
            is_tcp and flow.packets[BACKWARD] > 0 and not _can_be_answered(active.code >> 16),
            flow.packets[FORWARD] <= 2,
            flow.handshake == Handshake.HALF_OPEN and not active.new,
            is_complete,
            is_tcp and flags != UNKNOWN and flags & (ACK | RST) != ACK,
            active.code == ICMP_ERROR or active.is_echo_reply,
            flow.src_port == flow.dst_port,
            flow.protocol == UDP and _TCP_ONLY[flow.dst_port],
            is_tcp and is_web,
            is_complete and is_web and not active.got_data,
        )
        for trait, has_it in enumerate(traits):
            counts[row[member], trait] += has_it
        ends[0, member], ends[1, member] = flow.src_port, flow.dst_port
        ends[2, member] = address_keys(flow.dst_hi, flow.dst_lo)
    return counts, ends


def shape_of(window: Window, places: Array, row: Array, known_bad: Networks) -> Shape:
    members, count = Members(window, places, row), np.bincount(row)
    traits, (source_ports, ports, hosts) = _count_traits(window.rows, window.activity, places, row, len(count))
    are_bad = known_bad.contain(*window.at(places).flows.sources) if known_bad else np.zeros(len(row))
    return Shape(
        samples=members.seen,
        senders=members.senders(),
        sizes=members.sizes(),
        source_ports=members.number_of(source_ports),
        ports=members.number_of(ports),
        hosts=members.number_of(hosts),
        probing=np.bincount(row[grouped(_within(row, hosts) ^ ports).first]) / count,
        answered=members.answered(),
        returned=members.returned(),
        known_bad=np.bincount(row, are_bad) / count,
        **dict(zip(_SHARES, traits.T / count, strict=True)),
    )
