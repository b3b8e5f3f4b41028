"""Telling a capture from a file of records, without loading the packet code."""

import gzip
import zlib
from contextlib import suppress
from pathlib import Path

from floodwall.errors import InputError
from floodwall.traffic.containers import GZIP

CAPTURE_ENDINGS = (".pcap", ".pcapng", ".cap")
PCAPNG = b"\x0a\x0d\x0d\x0a"
# Whether it is big-endian, and its clock's ticks a second.
PCAP = {
    b"\xa1\xb2\xc3\xd4": (True, 10**6),
    b"\xd4\xc3\xb2\xa1": (False, 10**6),
    b"\xa1\xb2\x3c\x4d": (True, 10**9),
    b"\x4d\x3c\xb2\xa1": (False, 10**9),
}


def is_capture(path: Path) -> bool:
    with path.open("rb") as stream:
        if not stream.seekable():
            raise InputError(f"{path} is a pipe. Save it to a file; `meter` and `detect` also take a capture as -.")
        magic = stream.read(4)
    if magic.startswith(GZIP):
        with suppress(EOFError, zlib.error, gzip.BadGzipFile), gzip.open(path) as unpacked:
            magic = unpacked.read(4)
    return magic == PCAPNG or magic in PCAP
