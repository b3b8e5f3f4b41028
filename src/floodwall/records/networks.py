"""Lists of addresses and prefixes."""

import ipaddress
from collections.abc import Iterable
from itertools import accumulate

import numpy as np

from floodwall.records.addresses import V4
from floodwall.records.schema import Array

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


def _sortable(hi: Array, lo: Array) -> Array:
    """128 bits as bytes, which NumPy can compare and search."""
    return np.column_stack([hi, lo]).astype(">u8").view("S16").ravel()


class Networks:
    def __init__(self, networks: Iterable[Network] = ()) -> None:
        self.networks = list(networks)
        mapped = [
            ipaddress.IPv6Network((V4 | int(net.network_address), 96 + net.prefixlen)) if net.version == 4 else net
            for net in self.networks
        ]
        spans = sorted((net[0].packed, net[-1].packed) for net in mapped)
        self._first = np.array([first for first, _ in spans], "S16")
        self._last = np.array(list(accumulate((last for _, last in spans), max)), "S16")  # prefixes may nest

    def __bool__(self) -> bool:
        return bool(self.networks)

    def contain(self, hi: Array, lo: Array) -> Array:
        if not self:
            return np.zeros(len(hi), bool)
        addresses = _sortable(hi, lo)
        at = np.searchsorted(self._first, addresses, "right") - 1
        return (at >= 0) & (addresses <= self._last[at])
