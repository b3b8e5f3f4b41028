"""Reading pcap and pcapng, plain or gzipped, from a file or a pipe."""

import gzip
import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from floodwall.errors import InputError
from floodwall.traffic import decode
from floodwall.traffic.containers import GZIP
from floodwall.traffic.magic import PCAP, PCAPNG
from floodwall.traffic.meter import STEP
from floodwall.traffic.packets import PACKET
from floodwall.traffic.schema import Array

READ_BYTES = 1 << 22
MAX_INTERFACES = 4096


class Capture:
    """Iterate for arrays of packets, as soon as they can be read. Afterwards, `notes` says what was left out."""

    def __init__(self, stream: io.BufferedReader, name: str) -> None:
        self.name, self.packets = name, 0
        self._stream: io.BufferedIOBase = gzip.GzipFile(fileobj=stream) if stream.peek(1)[:1] == GZIP[:1] else stream
        self._skipped = np.zeros(len(decode.SKIPS), np.int64)
        self._interfaces = np.zeros((0, 3), np.int64)
        self._blocks = self._big = False
        self._flaw = ""

    @property
    def skipped(self) -> dict[str, int]:
        return {reason: int(count) for reason, count in zip(decode.SKIPS, self._skipped, strict=True) if count}

    @property
    def notes(self) -> list[str]:
        notes = [f"{count:,} skipped as {reason}" for reason, count in self.skipped.items()]
        return notes + [f"the file is {self._flaw} after {self.packets:,} usable packets"] * bool(self._flaw)

    @contextmanager
    def _noting_flaws(self) -> Iterator[None]:
        try:
            yield
        except EOFError:
            self._flaw = "cut off"
        except (zlib.error, gzip.BadGzipFile, struct.error):
            self._flaw = "damaged"

    def _begin(self) -> bytes:
        """Read the file's header. Return whatever of it is still to be parsed."""
        head = self._stream.read(24)
        self._blocks = head.startswith(PCAPNG)
        if self._blocks:
            return head
        if head[:4] not in PCAP:
            what = "is not a pcap or pcapng capture" if head else "is empty"
            raise InputError(f"{self.name} {what}. Give a file written by `tcpdump -w` or Wireshark.")
        if len(head) < 24:
            raise EOFError
        self._big, rate = PCAP[head[:4]]
        link = int.from_bytes(head[20:], "big" if self._big else "little") & 0xFFFF
        self._interfaces = np.array([[link, rate, 0]])
        return b""

    def _describing_block(self, data: bytes, at: int) -> int:
        """Take in a section or interface block. Return its length, or 0 if it has not all arrived."""
        section = data.startswith(PCAPNG, at)
        if section:
            self._big = data[at + 8] == 0x1A
        order = ">" if self._big else "<"
        length, link = struct.unpack_from(f"{order}IH", data, at + 4)
        if not 20 <= length <= decode.MAX_RECORD or length % 4 or len(self._interfaces) > MAX_INTERFACES:
            raise struct.error
        if at + length > len(data):
            return 0
        if section:
            self._interfaces = self._interfaces[:0]
            return length

        rate, offset, options, place = 1_000_000, 0, data[at + 16 : at + length - 4], 0
        while place < len(options):
            code, size = struct.unpack_from(f"{order}HH", options, place)
            if code == 9:
                (power,) = struct.unpack_from("B", options, place + 4)
                rate = min(2 ** (power & 127) if power & 128 else 10**power, 2**62)
            elif code == 14:
                (offset,) = struct.unpack_from(f"{order}q", options, place + 4)
            place += 4 + -(-size // 4) * 4
        self._interfaces = np.vstack([self._interfaces, [link, rate, offset]])
        return length

    def _chunks(self) -> Iterator[Array]:
        data, out = self._begin(), np.empty(STEP, PACKET)
        while True:
            at, why, view = 0, decode.FULL, np.frombuffer(data, np.uint8)
            while why != decode.MORE:
                at, count, why = decode.walk(view, at, self._blocks, self._big, self._interfaces, out, self._skipped)
                if count:
                    yield out[:count].view(np.uint8).copy().view(PACKET)  # far quicker than copying field by field
                if why == decode.DAMAGED:
                    raise struct.error
                if why == decode.BLOCK:
                    length = self._describing_block(data, at)
                    at, why = at + length, why if length else decode.MORE
            if not (more := self._stream.read1(READ_BYTES)):
                if at < len(data):
                    raise EOFError
                return
            data = data[at:] + more

    def __iter__(self) -> Iterator[Array]:
        with self._noting_flaws():
            for packets in self._chunks():
                self.packets += len(packets)
                yield packets
        if not self.packets:
            raise InputError(
                f"{self.name} holds no usable packet ({'; '.join(self.notes) or 'it has only a header'}). "
                "Floodwall reads IPv4 and IPv6 on Ethernet, Linux cooked, raw IP and loopback links."
            )
