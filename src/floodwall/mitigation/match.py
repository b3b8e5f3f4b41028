"""What a flood's packets have in common, so that they can be dropped and others kept."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from floodwall.mitigation.specimens import ALL_FLAGS, LONGEST, share
from floodwall.records.addresses import address_keys
from floodwall.records.flows import UNKNOWN, Flows
from floodwall.records.schema import ICMP6, Array
from floodwall.records.vectors import Kind, Vector

Address = tuple[int, int]

COVERED = 0.99  # a field narrows the match if a few of its values cover this much of the flood
FEW, REPEATS = 8, 3
MAX_VALUES, MAX_SOURCES = 32, 100_000  # as a match widens
ANY_LENGTH = (0, LONGEST)
NARROW_BAND, LARGE = 64, 400  # bytes
TCP_KINDS = (Kind.HALF_OPEN, Kind.SYN_ACK, Kind.STRAY_TCP)
UDP_KINDS = (Kind.REPLY, Kind.REQUEST, Kind.STREAM, Kind.UDP, Kind.CONVERSATION)
_ICMP6_FLOODS = frozenset({1, 3, 4, 128, 129})  # IPv6 stops working without the other types


def _few_values(values: Array, flood: Array) -> frozenset[int]:
    """A small sample of random values has only a few too, so each must have been seen again."""
    distinct, which = np.unique(values, return_inverse=True)
    shares = np.bincount(which, flood["packets"]) / flood["packets"].sum()
    top = np.argsort(-shares, kind="stable")[:FEW]
    top = top[(shares[top] >= 0.005) & (np.bincount(which, flood["samples"])[top] >= REPEATS)]
    found = frozenset(distinct[top].tolist())
    return found if shares[top].sum() >= COVERED and UNKNOWN not in found else frozenset()


def _lengths(flood: Array) -> tuple[int, int]:
    """A narrow band, or else only that they are large."""
    least, most = (
        int(np.quantile(flood[name], quantile, weights=flood["packets"].astype(float), method="inverted_cdf"))
        for name, quantile in (("shortest", 1 - COVERED), ("longest", COVERED))
    )
    if most - least <= NARROW_BAND:
        return least, most
    return (least // 200 * 200, LONGEST) if least >= LARGE else ANY_LENGTH


def _protocols(vector: Vector, flood: Array) -> frozenset[int]:
    return _few_values(flood["protocol"], flood) if vector.kind == Kind.OTHER else frozenset(flood["protocol"].tolist())


def _flags_of_all(flood: Array, of: Array) -> int:
    return sum(bit for bit in (1, 2, 4, 8, 16, 32) if share(of & bit > 0, flood) >= COVERED)


def senders_of(flood: Array) -> dict[Address, float]:
    """Each with its packets."""
    _, first, which = np.unique(address_keys(flood["src_hi"], flood["src_lo"]), return_index=True, return_inverse=True)
    addresses = zip(flood["src_hi"][first].tolist(), flood["src_lo"][first].tolist(), strict=True)
    return dict(zip(addresses, np.bincount(which, flood["packets"]).tolist(), strict=True))


def _either(mine: frozenset[int], theirs: frozenset[int]) -> frozenset[int]:
    both = mine | theirs if mine and theirs else frozenset()
    return both if len(both) <= MAX_VALUES else frozenset()


def _among(values: Array, allowed: frozenset[int]) -> Array:
    return np.isin(values, list(allowed)) if allowed else np.ones(len(values), bool)


@dataclass(frozen=True)
class Match:
    """An empty set stands for any value. With no protocols, it is any but TCP, UDP and ICMP."""

    vector: Vector
    protocols: frozenset[int] = frozenset()
    ports: frozenset[int] = frozenset()
    source_ports: frozenset[int] = frozenset()
    windows: frozenset[int] = frozenset()
    icmp_types: frozenset[int] = frozenset()
    flags_set: int = 0
    flags_clear: int = 0
    lengths: tuple[int, int] = ANY_LENGTH  # of the IP packet
    sources: dict[Address, float] = field(default_factory=dict)  # each with the most that it has sent in a window

    @classmethod
    def of(cls, vector: Vector, flood: Array, by_sender: bool = False) -> Match:
        """The narrowest that covers these specimens. Real connections are set apart only by their senders."""
        kind = vector.kind
        is_tcp, has_ports = kind in TCP_KINDS, kind in (*TCP_KINDS, *UDP_KINDS, Kind.ESTABLISHED)
        are_few = _few_values(address_keys(flood["src_hi"], flood["src_lo"]), flood)
        named = np.full(len(flood), by_sender or kind == Kind.ESTABLISHED)
        named |= np.isin(address_keys(flood["src_hi"], flood["src_lo"]), np.array(list(are_few), np.uint64))
        if kind == Kind.HALF_OPEN and not named.any() and flood["is_opening"].any():
            flood, named = (
                flood[flood["is_opening"]],
                named[flood["is_opening"]],
            )  # what follows looks like any client's

        def few(name: str, applies: bool) -> frozenset[int]:
            return _few_values(flood[name], flood) if applies else frozenset()

        protocols, icmp_types = _protocols(vector, flood), few("icmp_type", kind == Kind.ICMP)
        # A sender that has a port of its own will have another after it reconnects.
        has_source_port = kind in (Kind.SYN_ACK, Kind.REPLY, Kind.STREAM) or (has_ports and not named.any())
        return cls(
            vector,
            protocols,
            ports=few("dst_port", has_ports and not (named.any() and kind in (Kind.SYN_ACK, Kind.REPLY, Kind.STREAM))),
            source_ports=few("src_port", has_source_port) or frozenset([vector.port] * (kind == Kind.REPLY)),
            windows=few("window", is_tcp and share(flood["has_that_window"], flood) >= COVERED),
            icmp_types=icmp_types or (_ICMP6_FLOODS if ICMP6 in protocols else frozenset()),
            flags_set=_flags_of_all(flood, flood["sure_flags"]) if is_tcp else 0,
            flags_clear=_flags_of_all(flood, ~flood["possible_flags"] & ALL_FLAGS) if is_tcp else 0,
            lengths=ANY_LENGTH if kind in (Kind.ESTABLISHED, Kind.FRAGMENT) else _lengths(flood),
            sources=senders_of(flood[named]),
        )

    def widened(self, later: Match) -> Match:
        """One that matches whatever either does."""
        sources = self.sources | {key: max(sent, self.sources.get(key, 0)) for key, sent in later.sources.items()}
        return Match(
            self.vector,
            protocols=_either(self.protocols, later.protocols),
            ports=_either(self.ports, later.ports),
            source_ports=_either(self.source_ports, later.source_ports),
            windows=_either(self.windows, later.windows),
            icmp_types=_either(self.icmp_types, later.icmp_types),
            flags_set=self.flags_set & later.flags_set,
            flags_clear=self.flags_clear & later.flags_clear,
            lengths=(min(self.lengths[0], later.lengths[0]), max(self.lengths[1], later.lengths[1])),
            sources=(sources if len(sources) <= MAX_SOURCES else later.sources)
            if self.sources and later.sources
            else {},
        )

    @cached_property
    def _source_keys(self) -> Array:
        return address_keys(*np.array(list(self.sources), np.uint64).T)

    def _are_its_ends(self, src_hi: Array, src_lo: Array, src_port: Array, dst_port: Array) -> Array:
        is_from_them = np.isin(address_keys(src_hi, src_lo), self._source_keys) if self.sources else True
        return _among(dst_port, self.ports) & _among(src_port, self.source_ports) & is_from_them

    def matches(self, flows: Flows, vector_codes: Array) -> Array:
        """Of whole flows, whose vector says what flags and lengths say of a packet."""
        has_its_ends = self._are_its_ends(*flows.sources, flows.src_port, flows.dst_port)
        return (vector_codes == self.vector.code) & _among(flows.window, self.windows) & has_its_ends

    def has_its_senders(self, seen: Array) -> Array:
        """Of specimens, like the methods below."""
        return np.isin(address_keys(seen["src_hi"], seen["src_lo"]), self._source_keys)

    def has_its_ends(self, seen: Array) -> Array:
        return self._are_its_ends(seen["src_hi"], seen["src_lo"], seen["src_port"], seen["dst_port"])

    def _has_its_headers(self, seen: Array) -> Array:
        is_of_its_protocol = _among(seen["protocol"], self.protocols)
        is_of_its_protocol &= bool(self.protocols) or seen["code"] == self.vector.code
        return (
            is_of_its_protocol
            & self.has_its_ends(seen)
            & (_among(seen["icmp_type"], self.icmp_types) | (seen["icmp_type"] == UNKNOWN))
        )

    def surely_takes(self, seen: Array) -> Array:
        return (
            self._has_its_headers(seen)
            & (_among(seen["window"], self.windows) & (seen["has_that_window"] | (not self.windows)))
            & (seen["sure_flags"] & self.flags_set == self.flags_set)
            & (seen["possible_flags"] & self.flags_clear == 0)
            & (seen["shortest"] >= self.lengths[0])
            & (seen["longest"] <= self.lengths[1])
        )

    def may_take(self, seen: Array) -> Array:
        return (
            self._has_its_headers(seen)
            & (_among(seen["window"], self.windows) | (seen["window"] == UNKNOWN) | ~seen["has_that_window"])
            & (seen["possible_flags"] & self.flags_set == self.flags_set)
            & (seen["sure_flags"] & self.flags_clear == 0)
            & (seen["longest"] >= self.lengths[0])
            & (seen["shortest"] <= self.lengths[1])
        )
