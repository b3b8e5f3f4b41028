"""From captured frames to packets. Every read is checked against the frame's end, since Numba checks nothing."""

from typing import Any

import numpy as np
from numba import njit

from floodwall.records.addresses import V4
from floodwall.records.schema import FRAGMENT, ICMP, ICMP6, TCP, UDP
from floodwall.support.compiling import compiled

SKIPS = ("not IP", "an unsupported link type", "cut off before its ports", "malformed", "without a usable time")
NOT_IP, UNSUPPORTED, SHORT, MALFORMED, UNTIMED = range(len(SKIPS))
USABLE = -1

# Why `walk` stopped.
MORE, FULL, HEADER, DAMAGED = range(4)
MAX_RECORD = 1 << 24
LATEST = 1 << 53  # microseconds; the year 2255

_ETHERNET, _COOKED, _COOKED2 = 1, 113, 276
_RAW, _LOOPBACK = (12, 14, 101, 228, 229), (0, 108)
_VLAN, _PPPOE = (0x8100, 0x88A8, 0x9100), 0x8864
_BIG_PCAP, _LITTLE_PCAP = (0xA1B2C3D4, 0xA1B23C4D), (0xD4C3B2A1, 0x4D3CB2A1)
_BYTE_ORDERS = (0x1A2B3C4D, 0x4D3C2B1A)
SECTION, INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, _PACKET = 0x0A0D0D0A, 1, 2, 3, 6


@njit(inline="always")
def _be16(data: Any, at: int) -> int:
    return np.int64(data[at]) << 8 | np.int64(data[at + 1])  # type: ignore[return-value]


@njit(inline="always")
def _u32(data: Any, at: int, big: bool) -> int:
    first, second = _be16(data, at), _be16(data, at + 2)
    if big:
        return first << 16 | second
    return first >> 8 | (first & 255) << 8 | (second >> 8) << 16 | (second & 255) << 24


@njit(inline="always")
def _be64(data: Any, at: int) -> Any:
    return np.uint64(_u32(data, at, True)) << np.uint64(32) | np.uint64(_u32(data, at + 4, True))


@njit(inline="always")
def _find_ip(data: Any, at: int, end: int, link: int) -> int:
    """Where the IP header starts, or -1 - the reason why there is none."""
    if link in _RAW:
        return at
    if link in _LOOPBACK:
        return at + 4
    if link == _COOKED2:
        kind_at, at = at, at + 20
    elif link in (_ETHERNET, _COOKED):
        at += 14 if link == _ETHERNET else 16
        kind_at = at - 2
    else:
        return -1 - UNSUPPORTED
    while at <= end:
        kind = _be16(data, kind_at)
        if kind == _PPPOE and at + 8 <= end:
            return at + 8 if _be16(data, at + 6) in (0x0021, 0x0057) else -1 - NOT_IP
        if kind not in _VLAN:
            return at if kind in (0x0800, 0x86DD) else -1 - NOT_IP
        kind_at, at = at + 2, at + 4
    return -1 - SHORT


@compiled()
def _decode(data: Any, start: int, end: int, on_wire: int, link: int, packet: Any) -> int:
    """Fill in `packet`. Lengths come from the headers, so a short snap length changes nothing."""
    at = _find_ip(data, start, end, link)
    if at < 0:
        return -1 - at
    if at + 20 > end:
        return SHORT
    version, sent = data[at] >> 4, max(on_wire - (at - start), 0)
    if version == 4:
        header, protocol = (np.int64(data[at]) & 15) * 4, np.int64(data[at + 9])
        size = _be16(data, at + 2) or sent  # segmentation offload leaves the length 0
        if header < 20:
            return MALFORMED
        if _be16(data, at + 6) & 0x1FFF:
            protocol = np.int64(FRAGMENT)
        packet.src_hi = packet.dst_hi = 0
        packet.src_lo, packet.dst_lo = V4 | _u32(data, at + 12, True), V4 | _u32(data, at + 16, True)
    elif version == 6:
        if at + 40 > end:
            return SHORT
        header, protocol = np.int64(40), np.int64(data[at + 6])
        size = 40 + _be16(data, at + 4) if _be16(data, at + 4) else sent
        while protocol in (0, 43, 44, 60):  # extension headers
            if at + header + 8 > end:
                return SHORT
            if protocol == FRAGMENT and _be16(data, at + header + 2) & 0xFFF8:
                break
            length = 8 if protocol == FRAGMENT else (np.int64(data[at + header + 1]) + 1) * 8
            protocol, header = np.int64(data[at + header]), header + length
        packet.src_hi, packet.src_lo = _be64(data, at + 8), _be64(data, at + 16)
        packet.dst_hi, packet.dst_lo = _be64(data, at + 24), _be64(data, at + 32)
    else:
        return NOT_IP
    if not header <= size <= 1 << 20:
        return MALFORMED

    packet.protocol, packet.size = protocol, size
    packet.src_port = packet.dst_port = packet.flags = packet.window = packet.length = 0
    if protocol in (TCP, UDP):
        at += header
        if at + (16 if protocol == TCP else 4) > end:
            return SHORT
        packet.src_port, packet.dst_port = _be16(data, at), _be16(data, at + 2)
        if protocol == TCP:
            packet.flags, packet.window = data[at + 13], _be16(data, at + 14)
        # Floods often have nonsense for a header length, and must count all the same.
        packet.length = max(size - header - (max((data[at + 12] >> 4) * 4, 20) if protocol == TCP else 8), 0)
    elif protocol in (ICMP, ICMP6) and at + header < end:
        packet.flags = data[at + header]
    return USABLE


@njit(inline="always")
def _begins_file(data: Any, at: int) -> bool:
    """Captures are often joined end to end. The second word tells a file's first from a packet's time or type."""
    first = _u32(data, at, True)
    if first == SECTION:
        return _u32(data, at + 8, True) in _BYTE_ORDERS
    if first in _BIG_PCAP:
        return _u32(data, at + 4, True) == 0x00020004
    return first in _LITTLE_PCAP and _u32(data, at + 4, True) == 0x02000400


@compiled(nogil=True)
def walk(data: Any, at: int, blocks: bool, big: bool, interfaces: Any, out: Any, skipped: Any) -> tuple[int, int, int]:
    """Decode pcap records, or pcapng `blocks`, into `out`. Return where it stopped, the packets made, and why.

    `interfaces` has a row each: link type, ticks a second, and seconds to add.
    """
    count = 0
    while count < len(out):
        if at + (12 if blocks else 16) > len(data):
            return at, count, MORE
        first = _u32(data, at, big)
        if _begins_file(data, at) or (blocks and first == INTERFACE):
            return at, count, HEADER
        length = _u32(data, at + 4, big) if blocks else 16 + _u32(data, at + 8, big)
        if not 12 <= length <= MAX_RECORD or (blocks and length % 4):
            return at, count, DAMAGED
        if at + length > len(data):
            return at, count, MORE

        if not blocks:
            interface, frame, captured, on_wire = 0, at + 16, length - 16, _u32(data, at + 12, big)
            seconds, ticks = first, _u32(data, at + 4, big)
        elif first in (_PACKET, _OLD_PACKET):
            if length < 32:
                return at, count, DAMAGED
            interface = _u32(data, at + 8, big)
            if first == _OLD_PACKET:
                interface = interface >> 16 if big else interface & 0xFFFF
            frame, captured, on_wire = at + 28, _u32(data, at + 20, big), _u32(data, at + 24, big)
            if captured > length - 32 or interface >= len(interfaces):
                return at, count, DAMAGED
            stamp = _u32(data, at + 12, big) << 32 | _u32(data, at + 16, big)
            seconds, ticks = divmod(stamp, interfaces[interface, 1])
        else:
            skipped[UNTIMED] += first == _SIMPLE_PACKET
            at += length
            continue

        link, rate, offset = interfaces[interface, 0], interfaces[interface, 1], interfaces[interface, 2]
        if 0 <= float(seconds) + offset < LATEST / 1e6:
            out[count].time = (seconds + offset) * 1_000_000 + np.int64(ticks * 1e6 / rate)
            outcome = _decode(data, frame, frame + captured, on_wire, link, out[count])
        else:
            outcome = UNTIMED
        if outcome == USABLE:
            count += 1
        else:
            skipped[outcome] += 1
        at += length
    return at, count, FULL
