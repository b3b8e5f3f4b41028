"""Datagrams from a capture of them, or from an IPFIX file."""

import struct
from collections.abc import Iterable, Iterator
from itertools import tee
from typing import IO

import numpy as np

from floodwall.records.flows import Flows, blank_rows
from floodwall.records.schema import FRAGMENT, ICMP, ICMP6, UDP
from floodwall.sources.exports.datagrams import DATAGRAM, IPFIX, Datagrams, read_headers
from floodwall.sources.exports.decoder import Decoder
from floodwall.sources.exports.health import Health
from floodwall.sources.magic import IPFIX_FILE, MOSTLY
from floodwall.sources.packets.captures import READ_BYTES, Capture, Chunk
from floodwall.sources.packets.metering import Packets
from floodwall.sources.streams import head
from floodwall.support.errors import InputError
from floodwall.support.progress import say

UDP_HEADER_BYTES, IPFIX_HEADER_BYTES = 8, 16
ENOUGH_TO_TELL = 20  # packets
_BESIDE_EXPORTS = (FRAGMENT, ICMP, ICMP6)  # of large datagrams, and from a host on which no collector listens


def datagrams_of(chunk: Chunk) -> Datagrams:
    is_udp = chunk.packets["protocol"] == UDP
    packets, (at, end) = chunk.packets[is_udp], chunk.payloads[is_udp].T
    rows = np.zeros(len(packets), DATAGRAM)
    rows["at"], rows["end"] = at + UDP_HEADER_BYTES, np.minimum(at + UDP_HEADER_BYTES + packets["length"], end)
    rows["exporter_hi"], rows["exporter_lo"], rows["port"] = packets["src_hi"], packets["src_lo"], packets["src_port"]
    rows["arrived"] = packets["time"]
    return Datagrams(chunk.data, rows)


def export_share(chunks: Iterable[Chunk]) -> float:
    """Of the first packets, whatever their port. A few bad datagrams on the exports' own ports count with them."""
    packets = exports = on_their_ports = beside = 0
    for chunk in chunks:
        read_headers(*(found := datagrams_of(chunk)))
        ports, is_export = chunk.packets["dst_port"][chunk.packets["protocol"] == UDP], found.rows["version"] > 0
        packets, exports = packets + len(chunk.packets), exports + int(is_export.sum())
        on_their_ports += int(np.isin(ports, ports[is_export]).sum())
        beside += int(np.isin(chunk.packets["protocol"], _BESIDE_EXPORTS).sum())
        if packets >= ENOUGH_TO_TELL:
            break
    counted = on_their_ports if 2 * exports > on_their_ports else exports
    return counted / max(packets - min(beside, 10 * exports), 1)


def _in_captures(chunks: Iterable[Chunk], health: Health) -> Iterator[Datagrams]:
    for chunk in chunks:
        if others := int((~np.isin(chunk.packets["protocol"], (UDP, *_BESIDE_EXPORTS))).sum()):
            health.lost["packets that are no exports"] += others
        yield datagrams_of(chunk)


def _in_one_capture(stream: IO[bytes], name: str, health: Health) -> Iterator[Datagrams]:
    capture = Capture(stream, name, inside_mirrors=False)
    first, chunks = tee(capture.with_payloads())
    if export_share(first) < MOSTLY:
        raise InputError(f"{name} is a packet capture. Turn it into records with `floodwall meter`.")
    del first  # or all that follows would be kept for it
    yield from _in_captures(chunks, health)
    if capture.damaged:
        raise EOFError(f"after {capture.packets:,} packets")
    health.lost["datagram at the cut-off end"] += capture.cut_off


def _in_ipfix_file(stream: IO[bytes], health: Health) -> Iterator[Datagrams]:
    """RFC 5655: messages back to back."""
    data = b""
    while more := stream.read(READ_BYTES):
        data, at, places = data + more, 0, []
        while at + IPFIX_HEADER_BYTES <= len(data):
            version, length, seconds = struct.unpack_from(">HHI", data, at)
            if version != IPFIX or length < IPFIX_HEADER_BYTES:
                raise EOFError("where an IPFIX message should begin")
            if at + length > len(data):
                break
            places.append((at, at := at + length, seconds * 10**6))
        rows = np.zeros(len(places), DATAGRAM)
        rows["at"], rows["end"], rows["arrived"] = np.array(places, np.int64).reshape(-1, 3).T
        yield Datagrams(np.frombuffer(data, np.uint8), rows)
        data = data[at:]
    health.lost["message at the cut-off end"] += bool(data)


def exports_in(stream: IO[bytes], name: str) -> Iterator[tuple[Flows, Health]]:
    """The last flows are none, and come once the health is final."""
    decoder = Decoder()
    health, is_file = decoder.health, head(stream).startswith(IPFIX_FILE)
    for datagrams in _in_ipfix_file(stream, health) if is_file else _in_one_capture(stream, name, health):
        yield from ((flows, health) for flows in decoder.decode(datagrams))
    decoder.finish()
    yield Flows.from_rows(blank_rows(0)), health


def flows_in_captures(captures: Packets, decoder: Decoder, name: str) -> Iterator[Flows]:
    """All through one decoder, since a template may be in an earlier file than its data."""
    for datagrams in _in_captures(captures.with_payloads(), decoder.health):
        yield from filter(len, decoder.decode(datagrams))
    decoder.finish()
    captures.say_what_was_left_out()
    if decoder.health.notes:
        say(f"{name}: left out {'; '.join(decoder.health.notes)}.")
