"""Reading the lists of addresses and prefixes that settings and label rules name."""

import ipaddress
from collections.abc import Iterable, Iterator
from pathlib import Path

from floodwall.records.networks import Network, Networks
from floodwall.support.errors import InputError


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
