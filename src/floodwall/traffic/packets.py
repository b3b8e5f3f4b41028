"""A packet as the meter sees it, whether it was captured or simulated."""

import ipaddress

import numpy as np
import polars as pl

from floodwall.traffic.schema import Array

FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16
FRAGMENT = 44  # stands as the protocol of any fragment but the first, which has no ports
V4 = 0xFFFF << 32  # addresses are 128 bits in two halves, with IPv4 mapped under ::ffff:0:0/96

ENDPOINTS = [
    ("src_hi", "u8"),
    ("src_lo", "u8"),
    ("dst_hi", "u8"),
    ("dst_lo", "u8"),
    ("src_port", "u2"),
    ("dst_port", "u2"),
    ("protocol", "u1"),
]
PACKET = np.dtype(
    [
        ("time", "i8"),  # microseconds since the epoch
        *ENDPOINTS,
        ("flags", "u1"),  # TCP's, or the type of an ICMP message
        ("window", "u2"),
        ("length", "i4"),  # bytes after the TCP or UDP header
        ("size", "i4"),  # bytes of the whole IP packet
    ],
    align=True,
)


def address_bits(text: str) -> tuple[int, int]:
    address = ipaddress.ip_address(text)
    return (0, V4 | int(address)) if address.version == 4 else divmod(int(address), 1 << 64)


def address_text(hi: int, lo: int) -> str:
    address = ipaddress.IPv6Address(int(hi) << 64 | int(lo))
    return str(address.ipv4_mapped or address)


def is_v4(hi: Array, lo: Array) -> Array:
    return np.asarray((hi == 0) & (lo >> np.uint64(32) == 0xFFFF))


_OCTET_PAIRS = pl.Series([f"{high}.{low}" for high in range(256) for low in range(256)])


def address_texts(hi: Array, lo: Array) -> pl.Series:
    halves = [_OCTET_PAIRS.gather((lo >> np.uint64(shift)).astype(np.uint16)) for shift in (16, 0)]
    texts = halves[0] + "." + halves[1]
    if len(v6 := np.flatnonzero(~is_v4(hi, lo))):
        distinct, where = np.unique(np.column_stack([hi[v6], lo[v6]]), axis=0, return_inverse=True)
        texts = texts.scatter(v6, pl.Series([address_text(*bits) for bits in distinct]).gather(where))
    return texts


def in_time_order(*parts: Array) -> Array:
    packets = np.concatenate(parts, dtype=PACKET)
    return packets.take(np.argsort(packets["time"], kind="stable"))
