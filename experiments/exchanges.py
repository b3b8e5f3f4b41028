"""Floods with the ports and sizes that internet exchanges have blackholed (Wichtlhuber et al., SIGCOMM 2022)."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from floodwall.records.addresses import address_text, is_multicast, is_v4
from floodwall.records.schema import FRAGMENT, UDP, Array
from floodwall.simulation.conversations import random_hosts
from floodwall.sources.packets.packet import PACKET, in_time_order

RATE, SECONDS = 5000, 3
REFLECTORS = (50, 500, 5000)
FIRST_ONSET, APART, AT_ONCE = 30, 4.4, 44  # seconds, and how many floods are laid over one copy of the trace
VICTIMS = 100  # the busiest hosts


def entries_in(path: Path) -> list[dict[str, Any]]:
    entries = json.loads(path.read_text()).values()
    return [entry for entry in entries if entry["protocol"] == UDP and isinstance(entry["port_src"], int)]


def flood(entry: dict[str, Any], victim: int, onset: int, rng: np.random.Generator) -> Array:
    packets = np.zeros(RATE * SECONDS, PACKET)
    least, most = map(int, re.findall(r"\d+", entry["packet_size"]) or (0, 1500))
    packets["time"] = onset + np.sort(rng.integers(SECONDS * 10**6, size=len(packets)))
    packets["src_lo"], packets["dst_lo"] = (
        rng.choice(random_hosts(rng, rng.choice(REFLECTORS).item()), len(packets)),
        victim,
    )
    packets["size"] = rng.integers(max(least + 1, 46), most + 1, len(packets))
    packets["protocol"] = UDP if entry["port_src"] else FRAGMENT
    if entry["port_src"]:
        port = entry["port_dst"]
        packets["dst_port"] = port if isinstance(port, int) else rng.integers(40_000, 65536, len(packets))
        packets["src_port"], packets["length"] = entry["port_src"], packets["size"] - 28
    return packets


def laid_over(trace: Array, entries: list[dict[str, Any]]) -> Iterator[tuple[Array, dict[str, float]]]:
    """Copies of the trace, each with some of the floods, and each one's victim and onset in seconds."""
    rng, hi, lo = np.random.default_rng(0), trace["dst_hi"], trace["dst_lo"]
    hosts, counts = np.unique(lo[is_v4(hi, lo) & ~is_multicast(hi, lo)], return_counts=True)
    for first in range(0, len(entries), AT_ONCE):
        victims = rng.permutation(hosts[np.argsort(-counts, kind="stable")[:VICTIMS]]).tolist()
        onsets = [int(trace["time"][0] + (FIRST_ONSET + APART * at) * 1e6) for at in range(AT_ONCE)]
        plans = list(zip(entries[first:], victims, onsets, strict=False))
        packets = in_time_order(trace, *(flood(*plan, rng) for plan in plans))
        yield packets, {address_text(0, victim): onset / 1e6 for _, victim, onset in plans}
