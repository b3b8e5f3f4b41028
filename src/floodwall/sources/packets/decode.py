"""Walking the records of pcap and the blocks of pcapng."""

from typing import Any, NamedTuple

import numpy as np

from floodwall.records.schema import Array
from floodwall.sources.packets.frames import ETHERNET, IPV4, UNTIMED, count_tags, decode_frame
from floodwall.sources.packets.mirrors import could_mirror, look_inside
from floodwall.sources.packets.wire import be16
from floodwall.support.compiling import borrowed, compiled, inlined

# Why `walk` stopped.
MORE, FULL, HEADER, DAMAGED = range(4)
MAX_RECORD = 1 << 24
LATEST = 1 << 53  # microseconds; the year 2255

_BIG_PCAP, _LITTLE_PCAP = (0xA1B2C3D4, 0xA1B23C4D), (0xD4C3B2A1, 0x4D3CB2A1)
_BYTE_ORDERS = (0x1A2B3C4D, 0x4D3C2B1A)
SECTION, INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, _PACKET = 0x0A0D0D0A, 1, 2, 3, 6


class Decoded(NamedTuple):
    """Where `walk` puts what it finds."""

    packets: Array
    payloads: Array  # [packets, 2]: where what follows each one's IP header begins and ends in the data
    skipped: Array  # counts, by reason
    wrapped: Array  # the most of each of TAGS in one frame, and last, whether any packet was mirrored


@inlined
def _u32(data: Any, at: int, big: bool) -> int:
    first, second = be16(data, at), be16(data, at + 2)
    if big:
        return first << 16 | second
    return first >> 8 | (first & 255) << 8 | (second >> 8) << 16 | (second & 255) << 24


@inlined
def _begins_file(data: Any, at: int) -> bool:
    """Captures are often joined end to end. The second word tells a file's first from a packet's time or type."""
    first = _u32(data, at, True)
    if first == SECTION:
        return _u32(data, at + 8, True) in _BYTE_ORDERS
    if first in _BIG_PCAP:
        return _u32(data, at + 4, True) == 0x00020004
    return first in _LITTLE_PCAP and _u32(data, at + 4, True) == 0x02000400


@compiled(nogil=True)
def walk(data: Any, at: int, blocks: bool, big: bool, interfaces: Any, into: Any, mirrors: Any) -> tuple[int, int, int]:
    """Decode pcap records, or pcapng `blocks`, `into`. Return where it stopped, the packets made, and why.

    `interfaces` has a row each: link type, ticks a second, and seconds to add. With no tables in `mirrors`, tunnels
    are left closed.
    """
    data, out, wrapped = borrowed(data), borrowed(into.packets), borrowed(into.wrapped)
    count, payloads, skipped = 0, into.payloads, into.skipped
    opens_tunnels = len(mirrors.senders) > 0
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
            outcome = decode_frame(data, frame, frame + captured, on_wire, link, out[count])
            if outcome >= 0 and link == ETHERNET and be16(data, frame + 12) != IPV4:
                count_tags(data, frame, frame + captured, wrapped)
            if outcome >= 0 and opens_tunnels and could_mirror(out[count]):
                inner = look_inside(data, outcome, frame + captured, on_wire - captured, out, count, mirrors)
                outcome, wrapped[-1] = inner, wrapped[-1] or inner > outcome
        else:
            outcome = -1 - UNTIMED
        if outcome >= 0:
            payloads[count, 0], payloads[count, 1] = outcome, frame + captured
            count += 1
        else:
            skipped[-1 - outcome] += 1
        at += length
    return at, count, FULL
