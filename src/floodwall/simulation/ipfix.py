"""Flows as the bytes of a pcap file: what tcpdump would record of a router that exports them as IPFIX."""

import struct
from collections.abc import Iterator
from ipaddress import IPv4Address

import numpy as np

from floodwall.records.flows import FORWARD
from floodwall.records.schema import UDP, Array

ROUTER, COLLECTOR, PORT = IPv4Address("192.0.2.1"), IPv4Address("192.0.2.200"), 2055
RECORDS_A_MESSAGE, TEMPLATE_EVERY = 30, 100
IPFIX, TEMPLATE_SET, TEMPLATE_ID = 10, 2, 256
# Each field's IPFIX element, and its bytes.
FIELDS = {
    "src": (8, 4),
    "dst": (12, 4),
    "src_port": (7, 2),
    "dst_port": (11, 2),
    "protocol": (4, 1),
    "flags": (6, 1),
    "packets": (2, 4),
    "bytes": (1, 4),
    "start_ms": (152, 8),
    "end_ms": (153, 8),
    "sampling": (34, 4),
}


def _records(flows: Array) -> Array:
    records = np.zeros(len(flows), [(name, f">u{width}") for name, (_, width) in FIELDS.items()])
    records["src"], records["dst"] = flows["src_lo"], flows["dst_lo"]  # of which IPv4 is the low 32 bits
    for name in ("src_port", "dst_port", "protocol", "sampling"):
        records[name] = flows[name]
    records["flags"] = flows["flags"][:, FORWARD].clip(0)
    records["packets"], records["bytes"] = flows["packets"][:, FORWARD], flows["size"][:, FORWARD]
    records["start_ms"], records["end_ms"] = flows["start"] // 1000, flows["end"] // 1000
    return records


def _set(number: int, content: bytes) -> bytes:
    return struct.pack(">HH", number, 4 + len(content)) + content


def _messages(records: Array) -> Iterator[tuple[int, bytes]]:
    """Each with the millisecond in which it is sent."""
    specifiers = b"".join(struct.pack(">HH", *field) for field in FIELDS.values())
    template = _set(TEMPLATE_SET, struct.pack(">HH", TEMPLATE_ID, len(FIELDS)) + specifiers)
    for number, first in enumerate(range(0, len(records), RECORDS_A_MESSAGE)):
        some = records[first : first + RECORDS_A_MESSAGE]
        sets = (b"" if number % TEMPLATE_EVERY else template) + _set(TEMPLATE_ID, some.tobytes())
        sent = int(some["end_ms"].max())
        yield sent, struct.pack(">HHIII", IPFIX, 16 + len(sets), sent // 1000, first, 0) + sets


def _frame(message: bytes) -> bytes:
    """With no checksums, as a capture on a machine that leaves those to its network card."""
    udp = struct.pack(">4H", 50_000, PORT, 8 + len(message), 0) + message
    ip = struct.pack(">BxH4xBB2x", 0x45, 20 + len(udp), 64, UDP) + ROUTER.packed + COLLECTOR.packed
    return bytes(12) + b"\x08\x00" + ip + udp


def as_capture(flows: Array) -> bytes:
    """`flows` are rows of IPv4 flows with one direction each. They are exported as they end."""
    parts = [struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 65535, 1)]
    for sent, message in _messages(_records(flows[np.argsort(flows["end"], kind="stable")])):
        frame = _frame(message)
        parts.append(struct.pack("<4I", sent // 1000, sent % 1000 * 1000, len(frame), len(frame)) + frame)
    return b"".join(parts)
