"""The data records of NetFlow and IPFIX. Each is read into slots, and only then is its meaning worked out."""

from typing import Any

import numpy as np
from numba import njit

from floodwall.records.addresses import V4
from floodwall.records.flows import BACKWARD, FORWARD, UNKNOWN
from floodwall.records.schema import ICMP, ICMP6, TCP
from floodwall.sources.exports import templates as slot
from floodwall.sources.exports.datagrams import IPFIX, is_padding
from floodwall.sources.exports.sampled import read_header
from floodwall.sources.packets.decode import LATEST
from floodwall.sources.packets.frames import ETHERNET, RAW_IP
from floodwall.sources.packets.wire import be16, be64
from floodwall.support.compiling import compiled

ABSENT = -1  # in a slot that the record does not fill
MAX_COUNT = 1 << 50
NTP_EPOCH = 2_208_988_800  # seconds before ours


@compiled()
def read_record(data: Any, at: int, end: int, layout: Any, values: Any) -> int:
    """Fill the slots that the template has. Return where the record ends, or -1 if it runs past `end`."""
    for field in range(len(layout)):
        place, width = layout[field, 0], np.int64(layout[field, 1])
        if width == slot.VARIABLE:
            if at >= end or (data[at] == 255 and at + 3 > end):
                return -1
            width, at = (be16(data, at + 1), at + 3) if data[at] == 255 else (np.int64(data[at]), at + 1)
        if at + width > end:
            return -1
        if place in (slot.SRC6, slot.DST6):
            values[place], values[place + 1] = be64(data, at), be64(data, at + 8)
        elif place in (slot.FRAME, slot.IP_HEADER):
            values[place], values[place + 1] = at, at + width
        elif place != slot.UNUSED:
            value = 0
            for byte in range(at, at + width):
                value = value << 8 | data[byte]
            values[place] = value
        at += width  # type: ignore[assignment]
    return at


@compiled()
def sampling_rate(values: Any) -> float:
    """0 if the record states none."""
    if values[slot.POPULATION] > 0 and values[slot.SAMPLE_SIZE] > 0:
        return values[slot.POPULATION] / values[slot.SAMPLE_SIZE]
    if values[slot.INTERVAL] > 0:
        return 1 + values[slot.SPACE] / values[slot.INTERVAL] if values[slot.SPACE] >= 0 else values[slot.INTERVAL]
    return max(values[slot.RATE], 0)


@njit(inline="always")
def _address(values: Any, v4: int, v6: int) -> tuple[Any, Any]:
    """A template may have both kinds, and leave the one that does not apply at zero."""
    hi, lo = values[v6], values[v6 + 1]
    if (hi, lo) != (ABSENT, ABSENT) and (hi | lo != 0 or values[v4] == ABSENT):
        return np.uint64(hi), np.uint64(lo)
    return np.uint64(0), np.uint64(0 if values[v4] == ABSENT else V4 | values[v4])


@njit(inline="always")
def _ends(values: Any, flow: Any) -> None:
    flow.src_hi, flow.src_lo = _address(values, slot.SRC4, slot.SRC6)
    flow.dst_hi, flow.dst_lo = _address(values, slot.DST4, slot.DST6)
    flow.src_port, flow.dst_port = max(values[slot.SRC_PORT], 0), max(values[slot.DST_PORT], 0)
    flow.protocol = max(values[slot.PROTOCOL], 0)
    flow.public_dst_lo = V4 | values[slot.NAT_DST4] if values[slot.NAT_DST4] > 0 else 0
    if flow.protocol == TCP:
        for side, place in ((FORWARD, slot.FLAGS), (BACKWARD, slot.REVERSE_FLAGS)):
            flow.flags[side] = values[place] & 0xFF if values[place] > 0 else UNKNOWN  # many leave it at 0
        flow.window = values[slot.WINDOW] if 0 < values[slot.WINDOW] <= 0xFFFF else UNKNOWN
    elif flow.protocol in (ICMP, ICMP6):
        with_code = values[slot.ICMP_TYPE_AND_CODE] if values[slot.ICMP_TYPE_AND_CODE] > 0 else flow.dst_port
        flow.icmp_type = (values[slot.ICMP_TYPE] if values[slot.ICMP_TYPE] >= 0 else with_code >> 8) & 0xFF


@njit(inline="always")
def _count(value: int) -> int:
    return value if 0 < value < MAX_COUNT else 0


@njit(inline="always")
def _counters(values: Any, flow: Any) -> None:
    """Deltas, or else totals, or else what left the router. Never two of those together."""
    has_deltas = values[slot.PACKETS] != ABSENT or values[slot.BYTES] != ABSENT
    flow.is_total = not has_deltas and (values[slot.TOTAL_PACKETS] != ABSENT or values[slot.TOTAL_BYTES] != ABSENT)
    first = slot.PACKETS if has_deltas else slot.TOTAL_PACKETS if flow.is_total else slot.LATER_PACKETS
    flow.packets[FORWARD], flow.size[FORWARD], flow.size[BACKWARD] = _count(values[first]), _count(values[first + 1]), 0
    if first != slot.LATER_PACKETS:
        flow.packets[BACKWARD], flow.size[BACKWARD] = _count(values[first + 2]), _count(values[first + 3])


@njit(inline="always")
def _since(earlier: int, later: int) -> int:
    """Microseconds between two readings of an uptime, which wraps at 2**32 ms."""
    return ((later - earlier + (1 << 31)) % (1 << 32) - (1 << 31)) * 1000


@njit(inline="always")
def _time(values: Any, side: int, exported: int, uptime: int) -> int:
    """A flow's start, or with `side` 1 its end; ABSENT if the record does not give it."""
    ntp = values[slot.START_NTP + side]
    if values[slot.START_MS + side] > 0:
        return min(values[slot.START_MS + side], LATEST // 1000) * 1000
    if ntp != ABSENT and ntp != 0:
        return ((ntp >> 32) - NTP_EPOCH) % (1 << 32) * 10**6 + ((ntp & 0xFFFFFFFF) * 10**6 >> 32)
    if values[slot.START_S + side] > 0:
        return min(values[slot.START_S + side], LATEST // 10**6) * 10**6
    if values[slot.START_BEFORE_US + side] >= 0:
        return exported - values[slot.START_BEFORE_US + side] % (1 << 32)
    if values[slot.START_UPTIME + side] >= 0 and uptime != ABSENT:
        return exported - _since(values[slot.START_UPTIME + side], uptime)
    return ABSENT


@njit(inline="always")
def _times(values: Any, datagram: Any, booted_ms: int, flow: Any) -> None:
    uptime = datagram.uptime
    if datagram.version == IPFIX:  # whose header has none
        booted_ms = values[slot.BOOTED_MS] if values[slot.BOOTED_MS] > 0 else booted_ms
        uptime = (datagram.exported // 1000 - booted_ms) % (1 << 32) if booted_ms > 0 else ABSENT
    start, end = _time(values, 0, datagram.exported, uptime), _time(values, 1, datagram.exported, uptime)
    duration = ABSENT
    if values[slot.DURATION_MS] >= 0 or values[slot.DURATION_US] >= 0:
        duration = min(max(min(values[slot.DURATION_MS], 1 << 32) * 1000, values[slot.DURATION_US]), 1 << 42)
    elif values[slot.START_UPTIME] >= 0 and values[slot.END_UPTIME] >= 0:
        duration = max(_since(values[slot.START_UPTIME], values[slot.END_UPTIME]), 0)
    if end == ABSENT and start != ABSENT and duration != ABSENT:
        end = start + duration
    elif end == ABSENT:
        end = values[slot.SEEN_MS] * 1000 if 0 < values[slot.SEEN_MS] < LATEST // 1000 else datagram.exported
    flow.end = max(end, 0)
    flow.start = max(min(start if start != ABSENT else end - max(duration, 0), flow.end), 0)


@njit(inline="always")
def _sampled_packet(data: Any, values: Any, packet: Any, flow: Any) -> None:
    place, link = (slot.FRAME, ETHERNET) if values[slot.FRAME] != ABSENT else (slot.IP_HEADER, RAW_IP)
    frame_bytes = _count(values[slot.FRAME_SIZE])
    is_ip = read_header(data, values[place], values[place + 1], frame_bytes, link, packet, flow)
    if not flow.packets[FORWARD]:
        flow.packets[FORWARD], flow.size[FORWARD] = 1, frame_bytes or packet.size * is_ip


@compiled(nogil=True)
def read_sets(data: Any, datagrams: Any, sets: Any, plans: Any, layouts: Any, packet: Any, out: Any) -> int:
    """Decode data sets into blank flows, and return how many.

    `plans` has a row a set: where its template begins and ends in `layouts`, and when its exporter was booted.
    """
    count, values = 0, np.empty(slot.SLOTS, np.int64)
    for number, one in enumerate(sets):
        layout, datagram, at = layouts[plans[number, 0] : plans[number, 1]], datagrams[one.datagram], one.at
        values[:] = ABSENT
        while count < len(out) and not is_padding(data, at, one.end):
            at = read_record(data, at, one.end, layout, values)
            if at < 0:
                break
            flow = out[count]
            _ends(values, flow)
            _counters(values, flow)
            _times(values, datagram, plans[number, 2], flow)
            if flow.dst_lo | flow.dst_hi == 0 and max(values[slot.FRAME], values[slot.IP_HEADER]) != ABSENT:
                _sampled_packet(data, values, packet[0], flow)
            flow.sampling, flow.sampler = sampling_rate(values) or datagram.rate, values[slot.SAMPLER]
            flow.interface, flow.is_egress = values[slot.INTERFACE], values[slot.DIRECTION] == 1
            flow.exporter_hi, flow.exporter_lo, flow.datagram = datagram.exporter_hi, datagram.exporter_lo, one.datagram
            count += 1
    return count
