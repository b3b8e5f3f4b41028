"""Traffic that the operator has called a false alarm, and that opens no incident at that target again."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain

import msgspec
import numpy as np

from floodwall.detection.sightings import Sighting
from floodwall.mitigation.match import FEW, Address, Match
from floodwall.records.addresses import Target
from floodwall.records.vectors import Kind, Vector

GROWTH = 3  # times its peak, beyond which it is other traffic
ALIKE = 0.8  # of a sighting's packets must have its ports and senders


class Quiet(msgspec.Struct, frozen=True):
    target: Target
    code: int  # of its vector
    ports: list[int]  # any, if empty, like the sources
    sources: list[Address]
    peak: float  # packets a second

    @classmethod
    def of(cls, target: Target, match: Match, peak: float) -> Quiet:
        goes_to_a_client = match.vector.kind in (Kind.SYN_ACK, Kind.REPLY, Kind.STREAM)  # whose port will change
        sources = sorted(match.sources) if len(match.sources) <= FEW else []
        return cls(target, match.vector.code, [] if goes_to_a_client else sorted(match.ports), sources, peak)

    def covers(self, sighting: Sighting) -> bool:
        if not self.target.holds(sighting.target) or sighting.rates(False).packets > GROWTH * self.peak:
            return False
        match = Match(Vector.from_code(self.code), ports=frozenset(self.ports), sources=dict.fromkeys(self.sources, 0))
        seen = sighting.flood.specimens
        return bool(np.average(match.has_its_ends(seen), weights=seen["packets"]) >= ALIKE)


class Quiets:
    def __init__(self, by_incident: Mapping[str, Iterable[Quiet]] | None = None) -> None:
        self._by_code = defaultdict[int, list[Quiet]](list)
        for quiet in chain.from_iterable(by_incident.values() if by_incident else ()):
            self._by_code[quiet.code].append(quiet)

    def cover(self, sighting: Sighting) -> bool:
        return any(quiet.covers(sighting) for quiet in self._by_code.get(sighting.vector.code, ()))
