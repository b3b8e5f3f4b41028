"""Telling what a file is by how it begins."""

from contextlib import suppress
from pathlib import Path

from floodwall.sources.streams import DamagedStreamError, head, name_of, opened, rewound_afterwards

PCAPNG = b"\x0a\x0d\x0d\x0a"
# Whether it is big-endian, and its clock's ticks a second.
PCAP = {
    b"\xa1\xb2\xc3\xd4": (True, 10**6),
    b"\xd4\xc3\xb2\xa1": (False, 10**6),
    b"\xa1\xb2\x3c\x4d": (True, 10**9),
    b"\x4d\x3c\xb2\xa1": (False, 10**9),
}


CAPTURES = (PCAPNG, *PCAP)
IPFIX_FILE, NFDUMP = b"\x00\x0a", b"\x0c\xa5"
MOSTLY = 0.8  # exports; a filter on ports lets the odd other packet in


def is_capture(path: Path) -> bool:
    with opened(path) as stream, suppress(EOFError, DamagedStreamError):  # its reader names the damage
        return head(stream).startswith(CAPTURES)
    return False


def share_of_exports(path: Path) -> float:
    """Of a capture's first packets."""
    from floodwall.sources.exports.files import export_share  # Numba takes a second to load
    from floodwall.sources.packets.captures import Capture

    with rewound_afterwards(path) as stream:
        return export_share(Capture(stream, name_of(path), inside_mirrors=False).with_payloads())


def holds_packets(path: Path) -> bool:
    """Whether it is a capture of traffic itself, and not of the exports about it."""
    return is_capture(path) and share_of_exports(path) < MOSTLY
