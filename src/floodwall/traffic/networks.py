"""Lists of addresses and prefixes."""

import ipaddress
from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path

import numpy as np

from floodwall.errors import InputError
from floodwall.traffic.packets import V4
from floodwall.traffic.schema import Array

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


def _from_file(path: Path) -> Iterator[Network]:
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if entry := line.partition("#")[0].partition(";")[0].strip():
            try:
                yield ipaddress.ip_network(entry, strict=False)
            except ValueError:
                raise InputError(f'{path}, line {number}: "{entry[:60]}" is not an address or a prefix.') from None


def read_networks(entries: Iterable[str], folder: Path, where: str) -> Networks:
    """Each entry is an address, a prefix, or a file under `folder` with one of those a line."""
    networks: list[Network] = []
    for entry in entries:
        try:
            networks.append(ipaddress.ip_network(entry.strip(), strict=False))
        except ValueError:
            if not (folder / entry).is_file():
                raise InputError(f'{where}: "{entry}" is not an address, a prefix or a file of them.') from None
            networks += _from_file(folder / entry)
    return Networks(networks)
