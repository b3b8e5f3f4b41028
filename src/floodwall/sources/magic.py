"""Telling a capture from a file of records, without loading the packet code."""

from contextlib import suppress
from pathlib import Path

from floodwall.sources.streams import DamagedStreamError, head, opened

PCAPNG = b"\x0a\x0d\x0d\x0a"
# Whether it is big-endian, and its clock's ticks a second.
PCAP = {
    b"\xa1\xb2\xc3\xd4": (True, 10**6),
    b"\xd4\xc3\xb2\xa1": (False, 10**6),
    b"\xa1\xb2\x3c\x4d": (True, 10**9),
    b"\x4d\x3c\xb2\xa1": (False, 10**9),
}


def is_capture(path: Path) -> bool:
    with opened(path) as stream, suppress(EOFError, DamagedStreamError):  # its reader names the damage
        return head(stream).startswith((PCAPNG, *PCAP))
    return False
