"""Reading pcap and pcapng, from a file or a pipe, and joined end to end or not."""

import struct
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from floodwall.records.schema import Array
from floodwall.sources.magic import PCAP, PCAPNG
from floodwall.sources.packets import decode, frames
from floodwall.sources.packets.meter import STEP
from floodwall.sources.packets.mirrors import Mirrors
from floodwall.sources.packets.packet import PACKET
from floodwall.sources.streams import DamagedStreamError
from floodwall.support.errors import InputError

READ_BYTES = 1 << 22
MAX_INTERFACES = 4096
PCAP_HEADER_BYTES = 24
SHORTEST_RECORD = 16 + 20  # that holds an IP header
MAX_SNAP_BYTES = 1 << 18  # libpcap keeps no more of a packet


class Chunk(NamedTuple):
    packets: Array
    payloads: Array  # [packets, 2]: what follows each one's IP header in `data`
    data: Array


class Capture:
    """Iterate for arrays of packets, as soon as they can be read. Afterwards, `notes` says what was left out."""

    def __init__(self, stream: IO[bytes], name: str, inside_mirrors: bool = True) -> None:
        self.name, self.packets = name, 0
        self.cut_off = False  # it ends inside its last packet
        self.damaged = False  # there is more, which cannot be read
        self._stream, self._mirrors = stream, Mirrors.blank(inside_mirrors)
        self._skipped = np.zeros(len(frames.SKIPS), np.int64)
        self.wrapped = np.zeros(len(frames.TAGS) + 1, np.int64)
        self._interfaces = np.zeros((0, 3), np.int64)
        self._is_pcapng = self._big_endian = False

    @property
    def skipped(self) -> dict[str, int]:
        return {reason: int(count) for reason, count in zip(frames.SKIPS, self._skipped, strict=True) if count}

    @property
    def notes(self) -> list[str]:
        notes = [f"{count:,} skipped as {reason}" for reason, count in self.skipped.items()]
        if self.damaged or self.cut_off:
            flaw = "damaged" if self.damaged else "cut off"
            notes.append(f"the file is {flaw} after {self.packets:,} usable packets")
        return notes

    @property
    def left_unread(self) -> bool:
        """Whether traffic of any amount may be in what could not be read."""
        return self.damaged or bool(self._skipped[[frames.UNSUPPORTED, frames.UNTIMED]].any())

    def _pcap_header(self, data: bytes, at: int) -> int:
        """Take in a pcap file's header. Return its length, or 0 if it has not all arrived."""
        if at + PCAP_HEADER_BYTES > len(data):
            return 0
        self._is_pcapng = False
        self._big_endian, rate = PCAP[data[at : at + 4]]
        (link,) = struct.unpack_from(f"{self._order}I", data, at + 20)
        self._interfaces = np.array([[link & 0xFFFF, rate, 0]])
        return PCAP_HEADER_BYTES

    @property
    def _order(self) -> str:
        return ">" if self._big_endian else "<"

    def _pcapng_header(self, data: bytes, at: int) -> int:
        """Take in a section or interface block. Return its length, or 0 if it has not all arrived."""
        if section := data.startswith(PCAPNG, at):
            self._is_pcapng, self._big_endian = True, data[at + 8] == 0x1A
        order = self._order
        length, link = struct.unpack_from(f"{order}IH", data, at + 4)
        if not 20 <= length <= decode.MAX_RECORD or length % 4 or len(self._interfaces) > MAX_INTERFACES:
            raise DamagedStreamError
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

    def _header(self, data: bytes, at: int) -> int:
        return (self._pcap_header if data[at : at + 4] in PCAP else self._pcapng_header)(data, at)

    def _is_part_of_a_packet(self, rest: bytes) -> bool:
        """A length that is rubbish also runs past the end, and would pass off all that follows as one cut packet."""
        sizes_at = 20 if self._is_pcapng else 8
        if len(rest) < sizes_at + 8 or rest[:4] in PCAP:
            return True
        captured, on_wire = struct.unpack_from(f"{self._order}II", rest, sizes_at)
        return len(rest) <= sizes_at + 8 + min(captured, on_wire, MAX_SNAP_BYTES) + 256  # room for a block's options

    def _begin(self) -> bytes:
        """Read the first header. Return whatever is still to be parsed."""
        data = self._stream.read(PCAP_HEADER_BYTES)
        if not data.startswith((PCAPNG, *PCAP)):
            what = "is not a pcap or pcapng capture" if data else "is empty"
            raise InputError(f"{self.name} {what}. Give a file written by `tcpdump -w` or Wireshark.")
        if len(data) < PCAP_HEADER_BYTES:
            raise EOFError
        return data[self._header(data, 0) :]

    def _chunks(self) -> Iterator[Chunk]:
        data = self._begin()
        while True:
            at, why, view = 0, decode.FULL, np.frombuffer(data, np.uint8)
            while why != decode.MORE:
                room = min(STEP, (len(data) - at) // SHORTEST_RECORD + 1)
                into = decode.Decoded(
                    np.empty(room, PACKET), np.empty((room, 2), np.int64), self._skipped, self.wrapped
                )
                at, count, why = decode.walk(
                    view, at, self._is_pcapng, self._big_endian, self._interfaces, into, self._mirrors
                )
                if count:
                    yield Chunk(into.packets[:count], into.payloads[:count], view)
                if why == decode.DAMAGED:
                    raise DamagedStreamError
                if why == decode.HEADER:
                    length = self._header(data, at)
                    at, why = at + length, why if length else decode.MORE
            data = data[at:]
            if not (more := self._stream.read1(READ_BYTES)):  # type: ignore[attr-defined]
                break
            data += more
        if data:
            raise EOFError if self._is_part_of_a_packet(data) else DamagedStreamError

    def __iter__(self) -> Iterator[Array]:
        return (chunk.packets for chunk in self.with_payloads())

    def with_payloads(self) -> Iterator[Chunk]:
        try:
            for chunk in self._chunks():
                self.packets += len(chunk.packets)
                yield chunk
        except EOFError:
            self.cut_off = True
        except DamagedStreamError, struct.error:
            self.damaged = True
