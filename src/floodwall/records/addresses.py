"""IP addresses as 128 bits in two halves, `hi` and `lo`, with IPv4 mapped under ::ffff:0:0/96."""

import ipaddress
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from floodwall.records.hashing import mix
from floodwall.records.schema import Array

V4 = 0xFFFF << 32
_DOTTED = r"^(\d{1,3})\.(\d{1,3})\.(\d{1,3})\.(\d{1,3})$"


def address_bits(text: str) -> tuple[int, int]:
    address = ipaddress.ip_address(text)
    return (0, V4 | int(address)) if address.version == 4 else divmod(int(address), 1 << 64)


def address_text(hi: int, lo: int) -> str:
    address = ipaddress.IPv6Address(int(hi) << 64 | int(lo))
    return str(address.ipv4_mapped or address)


def is_v4(hi: Array, lo: Array) -> Array:
    return np.asarray((hi == 0) & (lo >> np.uint64(32) == 0xFFFF))


@cache
def _halves() -> tuple[pl.Series, pl.Series]:
    """The texts of an IPv4 address's upper and lower 16 bits."""
    octets, numbers = pl.int_range(256, eager=True).cast(pl.String), np.arange(1 << 16)
    lower = (octets + ".").gather(numbers >> 8) + octets.gather(numbers & 255)
    return lower + ".", lower


def address_texts(hi: Array, lo: Array) -> pl.Series:
    hi, lo = np.ascontiguousarray(hi), np.ascontiguousarray(lo)
    if len(lo) > 1 and (lo == lo[0]).all() and (hi == hi[0]).all():  # as a flood's victim is
        return pl.repeat(address_text(hi[0], lo[0]), len(lo), eager=True)
    (upper, lower), bits = _halves(), lo.astype(np.uint32)
    texts = upper.gather(pl.Series(bits >> 16)) + lower.gather(pl.Series(bits & 0xFFFF))
    if len(v6 := np.flatnonzero(~is_v4(hi, lo))):
        distinct, where = np.unique(np.column_stack([hi[v6], lo[v6]]), axis=0, return_inverse=True)
        texts = texts.scatter(v6, pl.Series([address_text(*bits) for bits in distinct]).gather(where))
    return texts


def parse_addresses(texts: pl.Series) -> tuple[Array, Array]:
    """Both halves of each address; zeros where the text is none."""
    octets = texts.str.extract_groups(_DOTTED).struct.unnest().cast(pl.UInt64)
    number = sum(pl.nth(at) * 256 ** (3 - at) for at in range(4)) + V4
    is_dotted = pl.max_horizontal(pl.all()) < 256
    lo = octets.select(pl.when(is_dotted).then(number).otherwise(0)).to_series().to_numpy(writable=True)
    hi = np.zeros(len(lo), np.uint64)
    others, known = np.flatnonzero(lo == 0), {}
    for text in texts.gather(others).drop_nulls().unique():
        with suppress(ValueError):
            known[text] = address_bits(text)
    for at, text in zip(others, texts.gather(others), strict=True):
        hi[at], lo[at] = known.get(text, (0, 0))
    return hi, lo


def is_private(lo: Any) -> Any:
    """Of IPv4 addresses, one or many: in RFC 1918's ranges, or in that of carriers' NAT."""
    first, second = lo >> np.uint64(24) & np.uint64(255), lo >> np.uint64(16) & np.uint64(255)
    return (
        (first == 10)
        | ((first == 172) & (second >= 16) & (second < 32))
        | ((first == 192) & (second == 168))
        | ((first == 100) & (second >= 64) & (second < 128))
    )


def address_keys(hi: Array, lo: Array) -> Array:
    """64 bits for each address, to group by. They are stored with the baselines, and so must never change."""
    return mix(mix(hi) ^ lo)


def without_last_bits(hi: Array, lo: Array, bits: Array | int) -> tuple[Array, Array]:
    """The first address of the prefix that leaves this many of the 128 bits to its hosts."""
    upper, lower = np.asarray(np.maximum(bits, 64) - 64, np.uint64), np.asarray(bits, np.uint64)
    return hi >> upper << upper, lo >> lower << lower  # NumPy shifts by 64 or more to 0


def is_multicast(hi: Array, lo: Array) -> Array:
    """Or the broadcast to all."""
    groups = is_v4(hi, lo) & ((lo >> np.uint64(28) & np.uint64(15) == 14) | (lo == V4 | 0xFFFFFFFF))
    return groups | (hi >> np.uint64(56) == 255)


class Target(NamedTuple):
    """What a flood may be aimed at."""

    hi: int
    lo: int
    host_bits: int = 0  # 8 for an IPv4 /24, and 80 for an IPv6 /48

    @classmethod
    def of(cls, network: ipaddress.IPv4Network | ipaddress.IPv6Network) -> Target:
        return cls(*address_bits(str(network.network_address)), network.max_prefixlen - network.prefixlen)

    @classmethod
    def parse(cls, text: str) -> Target:
        return cls.of(ipaddress.ip_network(text))

    @property
    def is_prefix(self) -> bool:
        return self.host_bits > 0

    @property
    def is_v4(self) -> bool:
        return self.hi == 0 and self.lo >> 32 == V4 >> 32

    def widened(self, host_bits: int) -> Target:
        return Target(*divmod((self.hi << 64 | self.lo) >> host_bits << host_bits, 1 << 64), host_bits)

    def __str__(self) -> str:
        length = (32 if self.is_v4 else 128) - self.host_bits
        return address_text(self.hi, self.lo) + (f"/{length}" if self.is_prefix else "")

    def holds(self, other: Target) -> bool:
        return other.host_bits <= self.host_bits and other.widened(self.host_bits) == self

    def covers(self, hi: Array, lo: Array) -> Array:
        hi, lo = without_last_bits(hi, lo, self.host_bits)
        return (hi == self.hi) & (lo == self.lo)
