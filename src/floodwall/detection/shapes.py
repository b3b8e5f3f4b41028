"""The shape of a row's traffic: who sends it, to where, in what sizes, and whether it is answered."""

import numpy as np

from floodwall.detection.features import Shape
from floodwall.detection.measures import WEB
from floodwall.detection.rows import effective_number
from floodwall.detection.tables import grouped
from floodwall.detection.windows import Window
from floodwall.records.addresses import address_keys
from floodwall.records.flows import ACK, BACKWARD, FORWARD, RST, UNKNOWN, Handshake
from floodwall.records.hashing import mix
from floodwall.records.networks import Networks
from floodwall.records.schema import TCP, UDP, Array
from floodwall.records.vectors import (
    REFLECTS,
    Kind,
    Vector,
    has_payload,
    is_answered,
    is_echo_reply,
    kinds_of,
    port_set,
)

_TCP_ONLY = port_set(21, 22, 23, 25, 80, 110, 143, 179, 993, 8080)
_IS_SERVICE = REFLECTS | (np.arange(65536) < 1024)
_ICMP_ERROR = Vector(Kind.ICMP, is_icmp_error=True).code
_ANY_TCP, _ANY_OTHER = 1 << 30, 1 << 31


def _can_be_answered(kinds: Array) -> Array:
    """The others get only resets."""
    return (kinds != Kind.STRAY_TCP) & (kinds != Kind.SYN_ACK)


def _channel(protocol: Array, own_port: Array, other_port: Array) -> Array:
    """What a host's traffic in the two directions has in common, whichever flows happen to be sampled."""
    is_client = _IS_SERVICE[other_port] & ~_IS_SERVICE[own_port]
    return protocol.astype(np.int64) << 17 | is_client << 16 | np.where(is_client, other_port, own_port)


def _answered_by_sums(window: Window, codes: Array, sent: Array, replies: Array) -> Array:
    """For each flow, how much its destination sends for what it gets on the same channel, up to 1. In packets or bytes.

    A sample seldom has both sides of a conversation, and an error never travels in the flow that caused it.
    """
    flows, kinds, is_tcp = window.flows, kinds_of(codes), window.flows.protocol == TCP
    is_reset = (kinds == Kind.STRAY_TCP) & (flows.flags[:, FORWARD] != UNKNOWN) & (flows.flags[:, FORWARD] & RST > 0)
    is_reaction = is_reset | (kinds == Kind.SYN_ACK) | (codes == _ICMP_ERROR) | is_echo_reply(flows)
    provokes = ~is_reaction & ~(is_tcp & has_payload(flows)[:, FORWARD]) & (flows.packets[:, BACKWARD] == 0)
    anything, source = np.where(is_tcp, _ANY_TCP, _ANY_OTHER), address_keys(*flows.sources)
    arriving = np.where(is_reaction, anything, _channel(flows.protocol, flows.dst_port, flows.src_port))
    leaving = _channel(flows.protocol, flows.src_port, flows.dst_port)
    ends = np.concatenate([address_keys(*flows.destinations), source, source])
    channels = grouped(mix(ends ^ np.concatenate([arriving, leaving, anything]).astype(np.uint64)))
    back = channels.sum(np.concatenate([replies * _can_be_answered(kinds), sent * ~is_reaction, sent * provokes]))
    own = channels.which[: len(codes)]
    return np.minimum(back[own] / np.maximum(np.bincount(own, sent)[own], 1), 1)


def shape_of(window: Window, codes: Array, members: Array, row: Array, known_bad: Networks) -> Shape:
    """`members` are places among the window's flows, and `row` numbers the row of each, leaving none out."""
    flows, packets, sampling = window.flows, window.packets[members], window.sampling[members]
    samples, count, salt = packets / sampling, np.bincount(row), mix(row.astype(np.uint64))
    seen, is_sampled = np.bincount(row, samples), np.bincount(row, sampling > 1) > 0

    def number_of(values: Array) -> Array:
        parts = grouped(mix(salt ^ values.astype(np.uint64)))
        squares = np.bincount(row[parts.first], parts.sum(samples) ** 2)
        # Few samples of many parts would seem to be few parts, so there the estimate goes by their repeats.
        return np.where(is_sampled, seen * (seen - 1) / (squares - seen + 0.5), effective_number(squares, seen))

    def share_of(flagged: Array) -> Array:
        return np.bincount(row, flagged) / count

    sent, replies = flows.packets[members].T
    answered = is_answered(flows)[members] & _can_be_answered(kinds_of(codes[members]))
    returned = window.reply_size[members]
    if window.is_sampled or (codes[members] == _ICMP_ERROR).any():
        by_sums = (sampling > 1) | (codes[members] == _ICMP_ERROR)
        answered = np.where(
            by_sums, _answered_by_sums(window, codes, window.packets, window.replies)[members], answered
        )
        back = window.size * _answered_by_sums(window, codes, window.size, window.reply_size)
        returned = np.where(by_sums, back[members], returned)
    source, hosts = (flows.src_hi[members], flows.src_lo[members]), address_keys(*flows.destinations)[members]
    source_port, port, flags = flows.src_port[members], flows.dst_port[members], flows.flags[members, FORWARD]
    handshake, protocol = flows.handshake[members], flows.protocol[members]
    is_tcp = protocol == TCP
    is_complete = is_tcp & (handshake == Handshake.COMPLETE)
    return Shape(
        samples=seen,
        senders=number_of(address_keys(*source)),
        sizes=number_of(window.size[members] // packets),
        source_ports=number_of(source_port),
        ports=number_of(port),
        hosts=number_of(hosts),
        probing=np.bincount(row[grouped(mix(salt ^ hosts) ^ port).first]) / count,
        answered=np.bincount(row, answered * samples) / seen,
        returned=np.bincount(row, returned) / np.bincount(row, window.size[members]).clip(1),
        refused=share_of(is_tcp & (replies > 0) & ~_can_be_answered(kinds_of(codes[members]))),
        lone=share_of(sent <= 2),
        retried=share_of((handshake == Handshake.HALF_OPEN) & ~window.new[members]),
        completed=share_of(is_complete),
        odd_flags=share_of(is_tcp & (flags != UNKNOWN) & (flags & (ACK | RST) != ACK)),
        reactions=share_of((codes[members] == _ICMP_ERROR) | is_echo_reply(flows)[members]),
        same_ports=share_of(source_port == port),
        misdirected=share_of((protocol == UDP) & _TCP_ONLY[port]),
        web=share_of(is_tcp & WEB[port]),
        unserved=share_of(is_complete & WEB[port] & ~has_payload(flows)[members, BACKWARD]),
        known_bad=share_of(known_bad.contain(*source)),
    )
