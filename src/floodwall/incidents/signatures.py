"""What a flood's flows have in common, so that they can be dropped and others kept."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from floodwall.incidents.targets import Target
from floodwall.incidents.vectors import Kind, filter_of, kind_of
from floodwall.traffic.packets import address_text
from floodwall.traffic.schema import Array

COVERED = 0.99  # a field narrows the signature if a few of its values cover this much of the flood
FEW = 8
TOP_SOURCES = 10


def _few_values(values: Array) -> frozenset[int]:
    distinct, counts = np.unique(values, return_counts=True)
    top = np.argsort(-counts, kind="stable")[:FEW]
    top = top[counts[top] >= 0.02 * len(values)]
    return frozenset(distinct[top].tolist()) if counts[top].sum() >= COVERED * len(values) else frozenset()


def _any_of(terms: Sequence[str]) -> str:
    return f"({' or '.join(terms)})" if len(terms) > 1 else "".join(terms)


@dataclass(frozen=True)
class Signature:
    """An empty set stands for any value."""

    vector: int
    ports: frozenset[int]
    windows: frozenset[int]
    sources: frozenset[tuple[int, int]]

    @classmethod
    def of(cls, vector: int, flows: Array) -> "Signature":
        kind, tcp = kind_of(vector), kind_of(vector) in (Kind.HALF_OPEN, Kind.SYN_ACK, Kind.STRAY_TCP)
        if kind == Kind.ESTABLISHED:  # real connections: only their senders set them apart
            distinct, counts = np.unique(flows["src_lo"], return_counts=True)
            senders = frozenset(distinct[counts >= min(3, counts.max())].tolist())
        else:
            senders = _few_values(flows["src_lo"])
        sent = flows[np.isin(flows["src_lo"], np.array(list(senders), np.uint64))]
        return cls(
            vector,
            _few_values(flows["dst_port"]) if tcp or kind == Kind.UDP else frozenset(),
            _few_values(flows["window"]) if tcp else frozenset(),
            frozenset(zip(sent["src_hi"].tolist(), sent["src_lo"].tolist(), strict=True)),
        )

    def widened(self, other: "Signature") -> "Signature":
        """One that matches whatever either does."""
        ports, windows, sources = (
            mine | theirs if mine and theirs else frozenset()
            for mine, theirs in (
                (self.ports, other.ports),
                (self.windows, other.windows),
                (self.sources, other.sources),
            )
        )
        ports, windows = (values if len(values) <= 4 * FEW else frozenset() for values in (ports, windows))
        return Signature(self.vector, ports, windows, sources if len(sources) <= 100_000 else other.sources)  # type: ignore[arg-type]

    def matches(self, flows: Array, vectors: Array) -> Array:
        match = vectors == self.vector
        for field, values in (
            ("dst_port", self.ports),
            ("window", self.windows),
            ("src_lo", [lo for _, lo in self.sources]),
        ):
            if values:
                match &= np.isin(flows[field], np.array(list(values), flows.dtype[field]))
        return match

    def as_filter(self, target: Target) -> str:
        """In tcpdump's language."""
        sources = [f"src host {address_text(*source)}" for source in sorted(self.sources)[:100]]
        ports = [f"dst port {port}" for port in sorted(self.ports)]
        windows = [f"tcp[14:2] = {window}" for window in sorted(self.windows) if window >= 0]
        own = filter_of(self.vector)
        if ":" in str(target):  # tcp[] does not reach into IPv6
            own = own.replace("tcp[tcpflags]", "ip6[6] = 6 and ip6[53]")
            windows = [term.replace("tcp[14:2]", "ip6[54:2]") for term in windows]
        terms = [f"dst {'net' if target.is_prefix else 'host'} {target}", own, *map(_any_of, (ports, windows, sources))]
        return " and ".join(filter(None, terms))


def top_sources(vector: int, flows: Array, packets: Array) -> list[dict[str, object]] | None:
    """The heaviest senders, or None if the addresses look forged."""
    _, first, which = np.unique(flows["src_lo"], return_index=True, return_inverse=True)
    shares = np.bincount(which, packets) / packets.sum()
    # Reflectors and connected peers are real. Otherwise, a new address for nearly every flow is forgery.
    real = kind_of(vector) in (Kind.ESTABLISHED, Kind.REPLY, Kind.SYN_ACK, Kind.STREAM)
    if not real and len(first) > max(0.7 * len(flows), 5 * TOP_SOURCES) and packets.mean() < 5:
        return None
    return [
        {
            "address": address_text(*flows[first[at]][["src_hi", "src_lo"]].tolist()),
            "share": round(float(shares[at]), 4),
        }
        for at in np.argsort(-shares, kind="stable")[:TOP_SOURCES]
    ]
