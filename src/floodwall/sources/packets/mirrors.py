"""Looking inside VXLAN, Geneve, TZSP, GRE and ERSPAN, unless they are themselves the flood.

A mirror comes from a few senders, and the addresses inside it recur. A flood in a tunnel's dress has many senders, or
random addresses inside. Each destination is judged on both, packet by packet.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from floodwall.records.addresses import V4, is_private
from floodwall.records.schema import FRAGMENT, UDP, Array
from floodwall.sources.packets.frames import BRIDGED, IPV4, IPV6, MIRRORED_FRAGMENT, MPLS, SHORT, decode_ip, find_ip
from floodwall.sources.packets.packet import PACKET
from floodwall.sources.packets.wire import be16, be32
from floodwall.support.compiling import compiled, inlined

GRE = 47
_VXLAN, _GENEVE, _TZSP = (4789, 8472), 6081, 37008
_UDP_PORTS = (*_VXLAN, _GENEVE, _TZSP)
_ERSPAN_2, _ERSPAN_3 = 0x88BE, 0x22EB

MAX_PUBLIC_SENDERS = 64  # to one destination in a minute; a cloud's mirrors have private addresses
MAX_STRANGENESS = 0.9  # the share of recent packets with no address inside that has been seen before
RECENT_PACKETS = 64
MINUTE = 60_000_000
_NO_TUNNEL = (-1, -1)
_is_private = njit(is_private)


class Mirrors(NamedTuple):
    """What is remembered between packets, in tables by hash."""

    inner_networks: Array
    senders: Array
    destinations: Array
    inner: Array  # room for one packet

    @classmethod
    def blank(cls, opened: bool) -> Mirrors:
        keys = np.zeros((2, 1 << 16 if opened else 0), np.uint64)
        destinations = np.zeros(1 << 12, [("strangeness", "f8"), ("senders", "i8"), ("minute", "i8")])
        return cls(keys[0], keys[1], destinations, np.zeros(1, PACKET))


@compiled()
def _in_gre(data: Any, at: int, end: int) -> tuple[int, int]:
    if at + 4 > end or be16(data, at) & 0x4FFF:  # only version 0, with no routing
        return _NO_TUNNEL
    flags, kind = data[at], be16(data, at + 2)
    at += 4 + 4 * ((flags >> 7 & 1) + (flags >> 5 & 1) + (flags >> 4 & 1))  # a checksum, a key, a sequence number
    if kind == _ERSPAN_2:
        return at + 8 * (flags >> 4 & 1), BRIDGED  # type I has neither a sequence number nor a header
    if kind == _ERSPAN_3:
        return at + 12 + (8 * (data[at + 11] & 1) if at + 12 <= end else 0), BRIDGED
    return at, kind


@compiled()
def _in_udp(data: Any, at: int, end: int, port: int) -> tuple[int, int]:
    if at + 8 > end:
        return _NO_TUNNEL
    if port in _VXLAN and data[at] & 0x7F == 0x08 and data[at + 7] == 0:
        return at + 8, BRIDGED
    if port == _GENEVE and data[at] >> 6 == 0 and data[at + 7] == 0:
        return at + 8 + 4 * (data[at] & 0x3F), be16(data, at + 2)
    if port == _TZSP and be32(data, at) in (0x01000001, 0x01010001):  # version 1, Ethernet
        at += 4
        while at + 1 < end and data[at] != 1:  # tags, up to the last
            at += 2 + data[at + 1] if data[at] else 1
        return at + 1, BRIDGED
    return _NO_TUNNEL


@inlined
def _hash(first: Any, second: Any) -> Any:
    value = (np.uint64(first) * np.uint64(0x9E3779B97F4A7C15) ^ np.uint64(second)) * np.uint64(0xBF58476D1CE4E5B9)
    return value ^ (value >> np.uint64(32))


@inlined
def _recurs(table: Any, key: Any, remember: bool) -> bool:
    slot = key % np.uint64(len(table))
    seen = table[slot] == key
    if remember:
        table[slot] = key
    return seen


@inlined
def _network(hi: Any, lo: Any) -> Any:
    return hi if hi else lo >> np.uint64(8)


@inlined
def could_mirror(packet: Any) -> bool:
    port = np.int64(packet.dst_port)
    return packet.protocol in (GRE, FRAGMENT) or (packet.protocol == UDP and port in _UDP_PORTS)


@compiled()
def look_inside(data: Any, at: int, end: int, uncaptured: int, packets: Any, row: int, mirrors: Any) -> int:
    """Replace `packets[row]`, whose IP header ends at `at`, by the one that it mirrors. It answers as `decode_ip`."""
    outer, inner = packets[row], mirrors.inner[0]
    start, kind = _NO_TUNNEL
    if outer.protocol == GRE:
        start, kind = _in_gre(data, at, end)
    elif outer.protocol == UDP:
        start, kind = _in_udp(data, at + 8, end, outer.dst_port)
    if kind not in (BRIDGED, IPV4, IPV6, MPLS) and outer.protocol != FRAGMENT:
        return at

    is_v4 = outer.src_hi == 0 and outer.src_lo >> np.uint64(32) == V4 >> 32
    is_private = _is_private(outer.src_lo) if is_v4 else outer.src_hi >> np.uint64(57) == 0xFC >> 1
    destination = _hash(_hash(outer.dst_hi, outer.dst_lo), is_private)
    sender, minute = _hash(_hash(destination, outer.src_hi), outer.src_lo), outer.time // MINUTE
    known = mirrors.destinations[destination % np.uint64(len(mirrors.destinations))]
    if outer.protocol == FRAGMENT:  # its first fragment gave the whole inner packet's length
        has_mirrored = _recurs(mirrors.senders, _hash(sender, known.minute), False)
        is_trusted = known.strangeness <= MAX_STRANGENESS and known.senders <= MAX_PUBLIC_SENDERS
        return -1 - MIRRORED_FRAGMENT if has_mirrored and is_trusted else at

    if known.minute != minute:
        known.minute, known.senders = minute, 0
    known.senders += not _recurs(mirrors.senders, _hash(sender, minute), True) and not is_private
    outcome = decode_ip(data, find_ip(data, start, end, kind), end, uncaptured, inner)
    if outcome != -1 - SHORT or uncaptured <= 0:  # what a snap length has cut tells nothing
        recurs = False
        if outcome >= 0:
            for network in (_network(inner.src_hi, inner.src_lo), _network(inner.dst_hi, inner.dst_lo)):
                recurs |= _recurs(mirrors.inner_networks, _hash(sender, network), True)
        known.strangeness += ((not recurs) - known.strangeness) / RECENT_PACKETS
    if known.strangeness > MAX_STRANGENESS or known.senders > MAX_PUBLIC_SENDERS:
        return at
    inner.time = outer.time
    packets[row] = mirrors.inner[0]
    return outcome
