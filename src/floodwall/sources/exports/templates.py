"""Templates, reduced to the fields that Floodwall reads. The numbers are IANA's IPFIX information elements."""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from floodwall.records.schema import Array
from floodwall.sources.exports.datagrams import FIRST_DATA_SET, IPFIX, V9

VARIABLE = 0xFFFF  # as a width
MAX_FIELDS = 1024
UNUSED = -1

# Each value of a record that is read has a slot. An IPv6 address takes two, and so does a frame: its start and end.
(
    SRC4, DST4, SRC6, _, DST6, _, SRC_PORT, DST_PORT, PROTOCOL, ICMP_TYPE_AND_CODE, ICMP_TYPE, NAT_DST4,
    FLAGS, REVERSE_FLAGS, WINDOW, INTERFACE, DIRECTION, FRAME, _, IP_HEADER, _, FRAME_SIZE,
    PACKETS, BYTES, REVERSE_PACKETS, REVERSE_BYTES,
    TOTAL_PACKETS, TOTAL_BYTES, REVERSE_TOTAL_PACKETS, REVERSE_TOTAL_BYTES,
    LATER_PACKETS, LATER_BYTES,
    START_UPTIME, END_UPTIME, START_S, END_S, START_MS, END_MS, START_NTP, END_NTP, START_BEFORE_US, END_BEFORE_US,
    DURATION_MS, DURATION_US, SEEN_MS, BOOTED_MS,
    SAMPLER, RATE, INTERVAL, SPACE, SAMPLE_SIZE, POPULATION, ACTIVE_TIMEOUT, INACTIVE_TIMEOUT,
    SLOTS,
) = range(55)  # fmt: skip

_SLOTS = {
    8: SRC4, 12: DST4, 27: SRC6, 28: DST6, 7: SRC_PORT, 11: DST_PORT, 180: SRC_PORT, 181: DST_PORT, 182: SRC_PORT,
    183: DST_PORT, 4: PROTOCOL, 32: ICMP_TYPE_AND_CODE, 139: ICMP_TYPE_AND_CODE, 176: ICMP_TYPE, 178: ICMP_TYPE,
    226: NAT_DST4, 40002: NAT_DST4, 6: FLAGS, 186: WINDOW, 10: INTERFACE, 61: DIRECTION,
    315: FRAME, 104: FRAME, 313: IP_HEADER, 312: FRAME_SIZE, 103: FRAME_SIZE,
    2: PACKETS, 1: BYTES, 298: PACKETS, 231: BYTES, 299: REVERSE_PACKETS, 232: REVERSE_BYTES,
    86: TOTAL_PACKETS, 85: TOTAL_BYTES, 24: LATER_PACKETS, 23: LATER_BYTES, 352: LATER_BYTES,
    22: START_UPTIME, 21: END_UPTIME, 150: START_S, 151: END_S, 152: START_MS, 153: END_MS,
    154: START_NTP, 155: END_NTP, 156: START_NTP, 157: END_NTP, 158: START_BEFORE_US, 159: END_BEFORE_US,
    161: DURATION_MS, 162: DURATION_US, 323: SEEN_MS, 160: BOOTED_MS,
    48: SAMPLER, 302: SAMPLER, 34: RATE, 50: RATE, 305: INTERVAL, 306: SPACE, 309: SAMPLE_SIZE, 310: POPULATION,
    36: ACTIVE_TIMEOUT, 37: INACTIVE_TIMEOUT,
}  # fmt: skip
_REVERSE = 29305  # RFC 5103's enterprise number
_REVERSE_SLOTS = {
    2: REVERSE_PACKETS, 1: REVERSE_BYTES, 86: REVERSE_TOTAL_PACKETS, 85: REVERSE_TOTAL_BYTES, 6: REVERSE_FLAGS,
}  # fmt: skip
_WIDTHS = {SRC4: 4, DST4: 4, NAT_DST4: 4, SRC6: 16, DST6: 16}
TEMPLATE_SETS = {V9: (0, 1), IPFIX: (2, 3)}  # of flows, and of options


@dataclass(frozen=True)
class Template:
    fields: tuple[tuple[int, int], ...]  # each one's slot and width
    is_options: bool = False

    @classmethod
    def of(cls, given: Iterable[tuple[int, int]], is_options: bool = False) -> Template:
        """A field that repeats a slot, or has a width that cannot be right, is passed over."""
        fields: list[tuple[int, int]] = []
        for slot, width in given:
            fits = width == _WIDTHS[slot] if slot in _WIDTHS else width <= 8 or slot in (FRAME, IP_HEADER)
            slot = slot if fits and slot not in (used for used, _ in fields) else UNUSED
            if fields and slot == fields[-1][0] == UNUSED and width + fields[-1][1] < VARIABLE:
                fields[-1] = (UNUSED, width + fields[-1][1])
            elif width:
                fields.append((slot, width))
        return cls(tuple(fields), is_options)

    @cached_property
    def least_bytes(self) -> int:
        return sum(1 if width == VARIABLE else width for _, width in self.fields)

    @cached_property
    def layout(self) -> Array:
        return np.array(self.fields, np.int32).reshape(-1, 2)


V5_TEMPLATE = Template.of(
    [
        *[(SRC4, 4), (DST4, 4), (UNUSED, 4), (INTERFACE, 2), (UNUSED, 2), (PACKETS, 4), (BYTES, 4), (START_UPTIME, 4)],
        *[(END_UPTIME, 4), (SRC_PORT, 2), (DST_PORT, 2), (UNUSED, 1), (FLAGS, 1), (PROTOCOL, 1), (UNUSED, 9)],
    ]
)


def templates_in(content: bytes, version: int, is_options: bool) -> Iterator[tuple[int, Template]]:
    """Each with its id. It raises struct.error where one is cut off or makes no sense."""
    at = 0
    while any(content[at : at + 4]) and at + 4 <= len(content):
        number, count = struct.unpack_from(">HH", content, at)
        at, scopes, fields = at + 4, 0, []
        if version == IPFIX and not count:  # a withdrawal, which UDP may not act on
            continue
        if is_options:
            (more,), at = struct.unpack_from(">H", content, at), at + 2
            if version == V9:  # lengths in bytes, and scopes that are numbered apart from the fields
                scopes, count = count // 4, count // 4 + more // 4
        if number < FIRST_DATA_SET or count > MAX_FIELDS:
            raise struct.error("no template")
        for place in range(count):
            (kind, width), at = struct.unpack_from(">HH", content, at), at + 4
            slots = {} if place < scopes else _SLOTS
            if version == IPFIX and kind & 0x8000:
                (enterprise,), at = struct.unpack_from(">I", content, at), at + 4
                kind, slots = kind & 0x7FFF, _REVERSE_SLOTS if enterprise == _REVERSE else {}
            fields.append((slots.get(kind, UNUSED), width))
        if (template := Template.of(fields, is_options)).least_bytes:
            yield number, template
