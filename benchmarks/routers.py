"""The datagrams of a router in front of a /16 with 50,000 active hosts, and a sender for loopback."""

import socket
import struct
import time
from collections.abc import Sequence

import numpy as np

from floodwall.records.flows import ACK, FIN, PSH, SYN
from floodwall.records.schema import TCP, UDP, Array
from floodwall.records.vectors import DNS

NETWORK, FIRST_HOST, HOSTS = "10.0.0.0/16", 10 << 24, 50_000
SAMPLING = 1000
A_DATAGRAM = {"sFlow": 8, "NetFlow v9": 28}  # as fill 1,500 bytes
UPTIME = 10**6  # milliseconds
_FIELDS = {"src": (8, 4), "dst": (12, 4), "src_port": (7, 2), "dst_port": (11, 2), "protocol": (4, 1), "flags": (6, 1)}
_FIELDS |= {"packets": (2, 4), "bytes": (1, 4), "start": (22, 4), "end": (21, 4), "in": (10, 4), "out": (14, 4)}
_FIELDS |= {"hop": (15, 4), "src_as": (16, 4)}
_RECORD = np.dtype([(name, f">u{width}") for name, (_, width) in _FIELDS.items()])
_SAMPLE = np.dtype(
    [
        *[("head", ">u4", 13), ("size", ">u4"), ("stripped", ">u4"), ("kept", ">u4"), ("", "V12"), ("kind", ">u2")],
        *[("version", ">u2"), ("length", ">u2"), ("", "V5"), ("protocol", "u1"), ("", "V2"), ("src", ">u4")],
        *[("dst", ">u4"), ("src_port", ">u2"), ("dst_port", ">u2"), ("", "V8"), ("offset", "u1"), ("flags", "u1")],
        *[("window", ">u2"), ("", "V78")],
    ]
)


def _conversations(count: int, rng: np.random.Generator) -> Array:
    """Each is two records, one for each way. A few hosts are far busier than the rest."""
    records = np.zeros((count // 2, 2), _RECORD)
    hosts = FIRST_HOST + 256 + (HOSTS * rng.random(len(records)) ** 2).astype(int) * 7919 % HOSTS
    ends = np.column_stack([rng.integers(11 << 24, 100 << 24, len(records)), hosts])
    ports = np.column_stack([rng.integers(1024, 65536, len(records)), np.full(len(records), 443)])
    records["src"], records["dst"], records["src_port"], records["dst_port"] = (
        ends,
        ends[:, ::-1],
        ports,
        ports[:, ::-1],
    )
    records["protocol"], records["flags"], records["packets"] = (
        TCP,
        SYN | ACK | PSH | FIN,
        rng.integers(5, 14, ends.shape),
    )
    records["bytes"] = records["packets"] * rng.integers(100, [300, 1400], ends.shape)
    records["end"], records["start"] = UPTIME, UPTIME - rng.integers(20, 1000, (len(records), 1))
    return records.ravel()


def _as_sflow(records: Array, flags: int) -> list[bytes]:
    samples, each = np.zeros(len(records), _SAMPLE), A_DATAGRAM["sFlow"]
    samples["head"] = [1, _SAMPLE.itemsize - 8, 0, 1, SAMPLING, 0, 0, 1, 2, 1, 1, _SAMPLE.itemsize - 48, 1]
    samples["length"], samples["kept"] = records["bytes"] // records["packets"], _SAMPLE.itemsize - 64
    samples["size"], samples["kind"], samples["version"], samples["offset"] = (
        samples["length"] + 14,
        0x800,
        0x4500,
        0x50,
    )
    for name in ("protocol", "src", "dst", "src_port", "dst_port"):
        samples[name] = records[name]
    samples["flags"], samples["window"] = flags, 512
    head = struct.pack(">7I", 5, 1, 0x7F000001, 0, 0, UPTIME, each)
    return [head + some.tobytes() for some in samples[: len(samples) // each * each].reshape(-1, each)]


def _as_netflow(records: Array) -> list[bytes]:
    each, head = (
        A_DATAGRAM["NetFlow v9"],
        struct.pack(">HHIIII", 9, A_DATAGRAM["NetFlow v9"], UPTIME, int(time.time()), 0, 0),
    )
    fields = b"".join(struct.pack(">HH", *field) for field in _FIELDS.values())
    template = struct.pack(">4H", 0, 8 + len(fields), 256, len(_FIELDS)) + fields
    return [
        head + template * (at % 500 == 0) + struct.pack(">HH", 256, 4 + some.nbytes) + some.tobytes()
        for at, some in enumerate(records[: len(records) // each * each].reshape(-1, each))
    ]


def ordinary(protocol: str, records: int, seed: int = 0) -> list[bytes]:
    rng = np.random.default_rng(seed)
    made = _conversations(records, rng)
    return _as_sflow(rng.permutation(made), ACK | PSH) if protocol == "sFlow" else _as_netflow(made)


def in_and_out(records: int, outbound: float, rng: np.random.Generator) -> list[bytes]:
    """As NetFlow. The hosts themselves open this share of the conversations, each with a new server."""
    made = _conversations(records, rng)
    turned = made[: 2 * round(outbound * len(made) / 2)]
    turned["src"], turned["dst"] = turned["dst"].copy(), turned["src"].copy()
    return _as_netflow(made)


def _syns(victim: int, count: int, rng: np.random.Generator) -> Array:
    records = _conversations(2 * count, rng)[::2]
    records["dst"], records["bytes"], records["packets"] = FIRST_HOST + victim, 40, 1
    records["flags"], records["start"] = SYN, UPTIME
    return records


def syn_flood(victim: int, samples: int) -> list[bytes]:
    return _as_sflow(_syns(victim, samples, np.random.default_rng(victim)), SYN)


def netflow_flood(victim: int, records: int, rng: np.random.Generator) -> list[bytes]:
    """Of SYNs at an even victim, and of DNS replies at an odd one."""
    made = _syns(victim, records, rng)
    if victim % 2:
        made["dst_port"] = made["src_port"]
        made["protocol"], made["flags"], made["src_port"], made["bytes"] = UDP, 0, DNS, 1200
    return _as_netflow(made)


def send(datagrams: Sequence[bytes], port: int, a_second: float, seconds: float) -> float:
    """Evenly, and over and over. Return the datagrams a second that it reached."""
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.connect(("127.0.0.1", port))
        started, sent = time.monotonic(), 0
        while (passed := time.monotonic() - started) < seconds:
            for at in range(sent, sent := min(int(passed * a_second), sent + int(a_second / 200) + 1)):
                sender.send(datagrams[at % len(datagrams)])
            time.sleep(0.001 * (sent >= int(passed * a_second)))
    return sent / seconds
