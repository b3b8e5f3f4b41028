"""What the victim model sees: one row for each kind of traffic at each busy destination, and at its prefix."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from floodwall.incidents.targets import NO_LISTS, Lists, Target, prefix_lo
from floodwall.incidents.vectors import Kind, kind_of, vectors_of
from floodwall.incidents.windows import TICK, Window
from floodwall.traffic.hashing import mix
from floodwall.traffic.schema import Array, Columns

MIN_FLOWS, MIN_PACKETS = 10, 500  # in a window; either makes a row
FLOOD_FLOWS, FLOOD_PACKETS = 140, 20_000  # a second; below both, only known bad sources make a flood
MIN_HOSTS = 8  # for a prefix to be the target
MAX_ROWS = 300  # a window, busiest first
SAMPLE, SCORED = 2000, 16  # of a row's flows, for its spreads and for the record model
MEMORY = 120e6  # microseconds over which a baseline fades

FEATURES = (
    *(f"is_{kind.name.lower()}" for kind in Kind),
    "is_prefix",
    "port",  # 53, or else 0: DNS replies are ordinary in bulk, and no other reflector's are
    "flows",  # a second, like packets and bits
    "packets",
    "bits",
    "packets_a_flow",
    "sources",
    "flows_a_source",
    "source_spread",  # prefixes for each source
    "mean_size",
    "size_entropy",
    "share",  # of all flows to the target
    "packet_share",  # of all packets in the window
    "over_established",  # its new flows for each new, completed connection to the target
    "over_baseline",  # -1 until there is one
    "record_flagged",
    "known_bad",
)


@dataclass(frozen=True)
class Row:
    target: Target
    vector: int
    members: Array  # positions in the window's flows
    features: dict[str, float]
    baseline: float  # flows a second

    @property
    def could_be_flood(self) -> bool:
        """Too slow a row is never one. Real connections also need the record model's word."""
        seen = self.features
        if self.vector == Kind.ESTABLISHED and max(seen["record_flagged"], seen["known_bad"]) < 0.5:
            return False
        return seen["flows"] >= FLOOD_FLOWS or seen["packets"] >= FLOOD_PACKETS or seen["known_bad"] >= 0.5


def _counts(values: Array) -> Array:
    """Of each distinct value. On a few values, `np.unique` takes several times as long."""
    values = np.sort(values)
    edges = np.concatenate(([True], values[1:] != values[:-1], [True])).nonzero()[0]
    return edges[1:] - edges[:-1]


def _entropy(values: Array) -> float:
    shares = _counts(values) / len(values)
    return float(-(shares * np.log2(shares)).sum())


def _busy_groups(keys: Array, packets: Array) -> list[Array]:
    """The positions of each key that has enough flows or packets."""
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.r_[True, np.diff(keys[order]) != 0])
    sizes = np.diff(starts, append=len(keys))
    busy = np.flatnonzero((sizes >= MIN_FLOWS) | (np.add.reduceat(packets[order], starts) >= MIN_PACKETS))
    busy = busy[np.argsort(-sizes[busy], kind="stable")][:MAX_ROWS]
    return [order[starts[at] : starts[at] + sizes[at]] for at in busy]


def exchanged_data(core: Columns) -> Array:
    """Until then, or on a one-way tap, an ordinary connection looks to the record model like an attack."""
    return (core["fwd_bytes"] > 0) & (core["bwd_bytes"] > 0)


def no_opinion(core: Columns) -> Array:
    return np.zeros(len(core["duration"]), bool)


class Observer:
    """Turns windows into rows, and remembers each row's usual rate."""

    def __init__(self, flagged: Callable[[Columns], Array], lists: Lists = NO_LISTS) -> None:
        self._flagged, self._lists = flagged, lists
        self._usual: dict[tuple[Target, int], tuple[float, int]] = {}  # a fading sum of rates, and when
        self._since: int | None = None

    def restart(self) -> None:
        self._usual, self._since = {}, None

    def _faded(self, key: tuple[Target, int], now: int) -> float:
        total, then = self._usual.get(key, (0.0, now))
        return total * math.exp((then - now) / MEMORY)

    def learn(self, row: Row, window: Window, attacked: bool) -> None:
        """Under attack the baseline stands still, so that a long flood never becomes normal."""
        key, rate = (row.target, row.vector), row.baseline if attacked else row.features["flows"]
        self._usual[key] = (self._faded(key, window.start) + rate * TICK / MEMORY, window.start)
        if len(self._usual) > 200_000:
            self._usual = dict(sorted(self._usual.items(), key=lambda item: item[1][1])[100_000:])

    def _groups(self, window: Window, vectors: Array) -> Iterator[tuple[Target, Array, int, int]]:
        """Each busy target and vector's flows, with how many flows the target has in all, and newly established."""
        flows, lists = window.flows, self._lists
        watched = ~lists.never_drop.contain(flows["src_hi"], flows["src_lo"])
        if lists.own:
            watched &= lists.own.contain(flows["dst_hi"], flows["dst_lo"])
        hi, lo = flows["dst_hi"].copy(), flows["dst_lo"].copy()
        established = vectors == Kind.ESTABLISHED
        # Connections are judged by how many begin; anything else by how many are active.
        counted = np.flatnonzero(watched & (window.new | ~established))
        if not len(counted):
            return
        for is_prefix, place in ((True, prefix_lo(hi, lo)), (False, lo)):
            targets = mix(mix(hi) ^ place)
            ordered, settled = np.sort(targets), np.sort(targets[established & window.new & ~flows["sequel"]])
            for group in _busy_groups(targets[counted] + vectors[counted].astype(np.uint64), window.packets[counted]):
                members = counted[group]
                if is_prefix:  # a host that has a large part of it is a target itself
                    if (_counts(lo[members]) <= len(members) / 4).sum() < MIN_HOSTS:
                        continue
                    _, host, sizes = np.unique(lo[members], return_inverse=True, return_counts=True)
                    members = members[sizes[host] <= len(members) / 4]
                key = targets[members[0]]
                total, finished = (
                    np.searchsorted(keys, key, "right") - np.searchsorted(keys, key) for keys in (ordered, settled)
                )
                yield Target(int(hi[members[0]]), int(place[members[0]]), is_prefix), members, int(total), int(finished)

    def rows(self, window: Window) -> list[Row]:
        """Prefixes come before hosts."""
        self._since = window.start if self._since is None else self._since
        age, a_second = window.start - self._since, window.scale * 1e6 / TICK
        vectors, rows, all_packets = vectors_of(window.flows), [], window.packets.sum()
        for target, members, total, established in self._groups(window, vectors):
            vector = int(vectors[members[0]])
            kind, flows = kind_of(vector), len(members) * a_second
            if kind in (Kind.HALF_OPEN, Kind.SYN_ACK) and window.cut_short and established * 5 > len(members):
                continue  # its handshakes may only have been cut off with the input
            sample = members[:: len(members) // SAMPLE + 1]
            hi, lo = window.flows["src_hi"][sample], window.flows["src_lo"][sample]
            upper = mix(hi)
            sources, prefixes = (len(_counts(upper ^ part)) for part in (lo, prefix_lo(hi, lo)))
            packets, size = window.packets[members].sum(), window.size[members].sum()
            baseline = self._faded((target, vector), window.start) / -math.expm1(-age / MEMORY) if age else 0.0
            features = {
                **{f"is_{each.name.lower()}": each == kind for each in Kind},
                "is_prefix": target.is_prefix,
                "port": 53 * (vector & 0xFFFF == 53),
                "flows": flows,
                "packets": packets * a_second,
                "bits": 8 * size * a_second,
                "packets_a_flow": packets / len(members),
                "sources": sources,
                "flows_a_source": len(sample) / sources,
                "source_spread": prefixes / sources,
                "mean_size": size / packets,
                "size_entropy": _entropy(window.size[sample] // window.packets[sample]),
                "share": len(members) / total,
                "packet_share": packets / all_packets,
                "over_established": window.new[members].sum() / (established + MIN_FLOWS),
                "over_baseline": flows / (baseline + MIN_FLOWS) if age >= 2 * TICK else -1,
                "record_flagged": 0,
                "known_bad": self._lists.known_bad.contain(hi, lo).mean(),
            }
            rows.append(Row(target, vector, members, {name: float(features[name]) for name in FEATURES}, baseline))

        if rows:  # one call of the record model serves them all
            picks = np.concatenate([row.members[np.arange(SCORED) * len(row.members) // SCORED] for row in rows])
            core = window.core(picks)
            flagged, spoke = (values.reshape(-1, SCORED) for values in (self._flagged(core), exchanged_data(core)))
            for at, row in enumerate(rows):
                counted = flagged[at] & spoke[at] if row.vector == Kind.ESTABLISHED else flagged[at]
                row.features["record_flagged"] = float(counted.mean())
        return rows


def as_columns(rows: list[Row]) -> Columns:
    return {name: np.array([row.features[name] for row in rows], np.float32) for name in FEATURES}
