"""Decoding NetFlow v9 and IPFIX, beside netflume."""

import struct
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from benchmarks.rig import Race, Rig
from floodwall.records.addresses import address_bits
from floodwall.sources.exports.datagrams import DATAGRAM, IPFIX, V9, Datagrams
from floodwall.sources.exports.decoder import Decoder
from floodwall.support.errors import RunError

# What a router's usual IPv4 template has, by element and width.
FIELDS = (
    *((8, 4), (12, 4), (15, 4), (10, 4), (14, 4), (2, 4), (1, 4), (7, 2), (11, 2), (6, 1), (4, 1), (5, 1)),
    *((16, 4), (17, 4), (9, 1), (13, 1), (61, 1), (48, 2), (152, 8), (153, 8)),
)
RECORDS_A_DATAGRAM, TEMPLATE_EVERY, BATCH = 20, 20, 2500
EXPORTERS = [f"192.0.2.{at}" for at in range(1, 9)]
NOW = 1_700_000_000


def _datagrams(version: int, count: int) -> tuple[list[tuple[bytes, str]], int]:
    """From eight exporters in turn, and the packets that they count in all."""
    rng = np.random.default_rng(0)
    records = np.zeros((count, RECORDS_A_DATAGRAM), [(str(kind), f">u{width}") for kind, width in FIELDS])
    highest = {"8": 2**32, "12": 2**32, "7": 65536, "11": 65536, "2": 100, "1": 10**5, "6": 64, "10": 24, "14": 24}
    for name, high in highest.items():
        records[name] = rng.integers(1, high, records.shape)
    records["4"], records["153"] = rng.choice([6, 17], records.shape), NOW * 1000
    records["152"] = records["153"] - rng.integers(0, 60_000, records.shape, np.uint64)
    fields = b"".join(struct.pack(">HH", *field) for field in FIELDS)
    template = struct.pack(">4H", 0 if version == V9 else 2, 8 + len(fields), 256, len(FIELDS)) + fields
    made = []
    for at, some in enumerate(records):
        turn, exporter = divmod(at, len(EXPORTERS))
        sets = template * (turn % TEMPLATE_EVERY == 0) + struct.pack(">HH", 256, 4 + some.nbytes) + some.tobytes()
        if version == V9:
            header = struct.pack(">HHIIII", V9, RECORDS_A_DATAGRAM, 100_000, NOW, turn, 0)
        else:
            header = struct.pack(">HHIII", IPFIX, 16 + len(sets), NOW, turn * RECORDS_A_DATAGRAM, 0)
        made.append((header + sets, EXPORTERS[exporter]))
    return made, int(records["2"].sum())


def _ours(datagrams: list[tuple[bytes, str]]) -> int:
    """From the same separate datagrams, so the time to pack them into batches counts."""
    decoder, packets, bits = Decoder(), 0, {exporter: address_bits(exporter)[1] for exporter in EXPORTERS}
    for first in range(0, len(datagrams), BATCH):
        payloads, senders = zip(*datagrams[first : first + BATCH], strict=True)
        rows, sizes = np.zeros(len(payloads), DATAGRAM), np.fromiter(map(len, payloads), int)
        rows["end"], rows["exporter_lo"] = sizes.cumsum(), [bits[sender] for sender in senders]
        rows["at"] = rows["end"] - sizes
        batch = Datagrams(np.frombuffer(b"".join(payloads), np.uint8), rows)
        packets += sum(int(flows.packets.sum()) for flows in decoder.decode(batch))
    return packets


def _netflume(datagrams: list[tuple[bytes, str]]) -> int:
    """Only to its plain records, which is quicker than to its Flow objects."""
    from netflume import Decoder

    decode = Decoder().decode
    return sum(record["packets"] for one in datagrams for record in decode(*one).flows)


def _seconds(work: Callable[[], int], packets: int) -> float:
    started = time.process_time()
    if (counted := work()) != packets:
        raise RunError(f"A decoder counted {counted:,} of {packets:,} packets, so the race would not be fair.")
    return time.process_time() - started


def decoding(rig: Rig) -> Iterator[Race]:
    for version, name in ((V9, "NetFlow v9"), (IPFIX, "IPFIX")):
        datagrams, packets = _datagrams(version, rig.scaled(25_000))
        turns = [[_seconds(partial(side, datagrams), packets) for side in (_ours, _netflume)] for _ in range(3)]
        ours, theirs = len(datagrams) * RECORDS_A_DATAGRAM / np.min(turns, axis=0)
        shown = [f"{rate:,.0f} records a second" for rate in (ours, theirs)]
        yield Race(f"Decoding {name}, one core", "netflume", shown[0], shown[1], ours / theirs, 20)
