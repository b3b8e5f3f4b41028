"""What the victim model sees: one row for each kind of traffic at each busy destination, and at its prefix."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from floodwall.detection.lists import NO_LISTS, Lists
from floodwall.detection.windows import TICK, Window
from floodwall.records.addresses import Target, prefix_lo
from floodwall.records.flows import Handshake
from floodwall.records.hashing import mix
from floodwall.records.schema import UDP, Array, Columns
from floodwall.records.vectors import DNS, QUIC, Kind, Vector, vector_codes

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
    vector: Vector
    members: Array  # positions in the window's flows
    features: dict[str, float]
    baseline: float  # flows a second

    @property
    def could_be_flood(self) -> bool:
        """Too slow a row is never one. Real connections also need the record model's word."""
        seen = self.features
        if self.vector.kind == Kind.ESTABLISHED and max(seen["record_flagged"], seen["known_bad"]) < 0.5:
            return False
        return seen["flows"] >= FLOOD_FLOWS or seen["packets"] >= FLOOD_PACKETS or seen["known_bad"] >= 0.5


class _Group(NamedTuple):
    """The flows of one vector at one target."""

    target: Target
    vector: Vector
    members: Array
    target_flows: int  # of all vectors
    target_connections: int  # newly established

    @property
    def may_be_handshakes(self) -> bool:
        """Ordinary ones, which the end of the input has cut off."""
        return self.vector.kind in (Kind.HALF_OPEN, Kind.SYN_ACK) and self.target_connections * 5 > len(self.members)


def _is_explained_by_sampling(group: _Group, window: Window) -> bool:
    """A sample seldom has two packets of one conversation, so whether they were answered shows only in the sums."""
    flows, kind, received = window.flows, group.vector.kind, window.packets[group.members].sum()
    sent = group.target.covers(*flows.sources)
    if kind == Kind.HALF_OPEN:  # each real connection goes on to send several packets
        return group.target_connections > len(group.members)
    if kind in (Kind.SYN_ACK, Kind.STRAY_TCP):
        return bool(2 * window.packets[sent & (flows.handshake == Handshake.HALF_OPEN)].sum() > received)
    sent &= flows.protocol == UDP
    if kind in (Kind.REPLY, Kind.STREAM):  # a download is acknowledged far more thinly than questions are answered
        port, received_for_each = (group.vector.port, 2) if kind == Kind.REPLY else (QUIC, 20)
        return bool(received_for_each * window.packets[sent & (flows.dst_port == port)].sum() > received)
    if kind in (Kind.REQUEST, Kind.UDP):
        returned = np.bincount(flows.src_port[sent], window.packets[sent], 1 << 16)
        arrived = np.bincount(flows.dst_port[group.members], window.packets[group.members], 1 << 16)
        return bool(2 * np.minimum(arrived, 2 * returned).sum() > received)
    return False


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


def _times_in(ordered: Array, key: np.uint64) -> int:
    return int(np.searchsorted(ordered, key, "right") - np.searchsorted(ordered, key))


def _spread_over_hosts(members: Array, hosts: Array) -> Array:
    """A prefix's flows, if enough hosts share them. A host that has a large part of them is a target itself."""
    if (_counts(hosts[members]) <= len(members) / 4).sum() < MIN_HOSTS:
        return members[:0]
    _, host, sizes = np.unique(hosts[members], return_inverse=True, return_counts=True)
    return members[sizes[host] <= len(members) / 4]


def exchanged_data(core: Columns) -> Array:
    """Until then, or on a one-way tap, an ordinary connection looks to the record model like an attack."""
    return (core["fwd_bytes"] > 0) & (core["bwd_bytes"] > 0)


def no_opinion(core: Columns) -> Array:
    return np.zeros(len(core["duration"]), bool)


class Observer:
    """Turns windows into rows, and remembers each row's usual rate."""

    def __init__(self, flagged: Callable[[Columns], Array], lists: Lists = NO_LISTS) -> None:
        self._flagged, self._lists = flagged, lists
        self._usual: dict[tuple[Target, Vector], tuple[float, int]] = {}  # a fading sum of rates, and when
        self._since: int | None = None

    def restart(self) -> None:
        self._usual, self._since = {}, None

    def _faded(self, key: tuple[Target, Vector], now: int) -> float:
        total, then = self._usual.get(key, (0.0, now))
        return total * math.exp(min(then - now, 0) / MEMORY)

    def learn(self, row: Row, window: Window, attacked: bool) -> None:
        """Under attack the baseline stands still, so that a long flood never becomes normal."""
        key, rate = (row.target, row.vector), row.baseline if attacked else row.features["flows"]
        self._usual[key] = (self._faded(key, window.start) + rate * TICK / MEMORY, window.start)
        if len(self._usual) > 200_000:
            self._usual = dict(sorted(self._usual.items(), key=lambda item: item[1][1])[100_000:])

    def _groups(self, window: Window) -> Iterator[_Group]:
        flows, lists, codes = window.flows, self._lists, vector_codes(window.flows)
        watched = ~lists.never_drop.contain(*flows.sources)
        if lists.own:
            watched &= lists.own.contain(*flows.destinations)
        hi, lo = flows.dst_hi.copy(), flows.dst_lo.copy()
        established = codes == Vector(Kind.ESTABLISHED).code
        # Connections are judged by how many begin; anything else by how many are active.
        counted = np.flatnonzero(watched & (window.new | ~established))
        if not len(counted):
            return
        weighty = np.minimum(window.packets, window.samples * MIN_PACKETS / MIN_FLOWS)  # a few samples prove nothing
        for is_prefix, place in ((True, prefix_lo(hi, lo)), (False, lo)):
            keys = mix(mix(hi) ^ place)  # one for each target
            all_keys, connected_keys = np.sort(keys), np.sort(keys[established & window.new & ~flows.sequel])
            for group in _busy_groups(keys[counted] + codes[counted].astype(np.uint64), weighty[counted]):
                members = _spread_over_hosts(counted[group], lo) if is_prefix else counted[group]
                if len(members):
                    first = members[0]
                    yield _Group(
                        target=Target(int(hi[first]), int(place[first]), is_prefix),
                        vector=Vector.from_code(int(codes[first])),
                        members=members,
                        target_flows=_times_in(all_keys, keys[first]),
                        target_connections=_times_in(connected_keys, keys[first]),
                    )

    def _row(self, group: _Group, window: Window, age: int, all_packets: float) -> Row:
        members, a_second = group.members, window.scale * 1e6 / TICK
        count = window.flows_behind(members)
        flows, packets, size = count * a_second, window.packets[members].sum(), window.size[members].sum()
        sample = members[:: len(members) // SAMPLE + 1]
        hi, lo = window.flows.src_hi[sample], window.flows.src_lo[sample]
        upper = mix(hi)
        sources, prefixes = len(_counts(upper ^ lo)), len(_counts(upper ^ prefix_lo(hi, lo)))
        baseline = self._faded((group.target, group.vector), window.start) / -math.expm1(-age / MEMORY) if age else 0.0
        features = {
            **{f"is_{kind.name.lower()}": kind == group.vector.kind for kind in Kind},
            "is_prefix": group.target.is_prefix,
            "port": DNS if group.vector.port == DNS else 0,
            "flows": flows,
            "packets": packets * a_second,
            "bits": 8 * size * a_second,
            "packets_a_flow": packets / count,
            "sources": sources,
            "flows_a_source": len(sample) / sources,
            "source_spread": prefixes / sources,
            "mean_size": size / packets,
            "size_entropy": _entropy(window.size[sample] // window.packets[sample]),
            "share": len(members) / group.target_flows,
            "packet_share": packets / all_packets,
            "over_established": window.new[members].sum() / (group.target_connections + MIN_FLOWS),
            "over_baseline": flows / (baseline + MIN_FLOWS) if age >= 2 * TICK else -1,
            "record_flagged": 0,
            "known_bad": self._lists.known_bad.contain(hi, lo).mean(),
        }
        return Row(group.target, group.vector, members, {name: float(features[name]) for name in FEATURES}, baseline)

    def _ask_the_record_model(self, rows: list[Row], window: Window) -> None:
        """One call serves all the rows."""
        picks = np.concatenate([row.members[np.arange(SCORED) * len(row.members) // SCORED] for row in rows])
        if not window.core:
            return
        core = window.core(picks)
        flagged, spoke = self._flagged(core).reshape(-1, SCORED), exchanged_data(core).reshape(-1, SCORED)
        for at, row in enumerate(rows):
            counted = flagged[at] & spoke[at] if row.vector.kind == Kind.ESTABLISHED else flagged[at]
            row.features["record_flagged"] = float(counted.mean())

    def rows(self, window: Window) -> list[Row]:
        """Prefixes come before hosts."""
        self._since = window.start if self._since is None else min(self._since, window.start)
        age, all_packets = window.start - self._since, window.packets.sum()
        groups = [group for group in self._groups(window) if not (window.cut_short and group.may_be_handshakes)]
        if window.is_sampled:
            groups = [group for group in groups if not _is_explained_by_sampling(group, window)]
        rows = [self._row(group, window, age, all_packets) for group in groups]
        if rows:
            self._ask_the_record_model(rows, window)
        return rows


def as_columns(rows: list[Row]) -> Columns:
    return {name: np.array([row.features[name] for row in rows], np.float32) for name in FEATURES}
