"""What a flood's flows have in common, so that they can be dropped and others kept."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from floodwall.records.addresses import address_keys
from floodwall.records.flows import Flows
from floodwall.records.schema import Array
from floodwall.records.vectors import Kind, Vector

T = TypeVar("T")

COVERED = 0.99  # a field narrows the match if a few of its values cover this much of the flood
FEW = 8
MAX_VALUES, MAX_SOURCES = 32, 100_000  # as a match widens


def _few_values(values: Array) -> Array:
    distinct, counts = np.unique(values, return_counts=True)
    top = np.argsort(-counts, kind="stable")[:FEW]
    top = top[counts[top] >= 0.02 * len(values)]
    return distinct[top if counts[top].sum() >= COVERED * len(values) else top[:0]]


def _either(mine: frozenset[T], theirs: frozenset[T], most: int, beyond: frozenset[T] = frozenset()) -> frozenset[T]:
    both = mine | theirs if mine and theirs else frozenset()
    return both if len(both) <= most else beyond


def _among(values: Array, allowed: frozenset[int]) -> Array | bool:
    return np.isin(values, np.array(list(allowed), values.dtype)) if allowed else True


@dataclass(frozen=True)
class Match:
    """An empty set stands for any value."""

    vector: Vector
    ports: frozenset[int]
    source_ports: frozenset[int]
    windows: frozenset[int]
    sources: frozenset[tuple[int, int]]

    @classmethod
    def of(cls, vector: Vector, flows: Flows) -> "Match":
        is_tcp = vector.kind in (Kind.HALF_OPEN, Kind.SYN_ACK, Kind.STRAY_TCP)
        is_udp, keys = vector.kind in (Kind.UDP, Kind.CONVERSATION), address_keys(*flows.sources)
        # Real connections are set apart only by their senders.
        sent = np.ones(len(keys), bool) if vector.kind == Kind.ESTABLISHED else np.isin(keys, _few_values(keys))
        return cls(
            vector,
            ports=frozenset(_few_values(flows.dst_port).tolist() if is_tcp or is_udp else ()),
            source_ports=frozenset(_few_values(flows.src_port).tolist() if is_udp else ()),
            windows=frozenset(_few_values(flows.window).tolist() if is_tcp else ()),
            sources=frozenset(zip(flows.src_hi[sent].tolist(), flows.src_lo[sent].tolist(), strict=True)),
        )

    def widened(self, later: "Match") -> "Match":
        """One that matches whatever either does."""
        return Match(
            self.vector,
            _either(self.ports, later.ports, MAX_VALUES),
            _either(self.source_ports, later.source_ports, MAX_VALUES),
            _either(self.windows, later.windows, MAX_VALUES),
            _either(self.sources, later.sources, MAX_SOURCES, beyond=later.sources),
        )

    @cached_property
    def _source_keys(self) -> Array:
        return address_keys(*np.array(list(self.sources), np.uint64).T)

    def matches(self, flows: Flows, vector_codes: Array) -> Array:
        return (
            (vector_codes == self.vector.code)
            & _among(flows.dst_port, self.ports)
            & _among(flows.window, self.windows)
            & _among(flows.src_port, self.source_ports)
            & (np.isin(address_keys(*flows.sources), self._source_keys) if self.sources else True)
        )
