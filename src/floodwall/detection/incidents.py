"""One incident: its victim, its vectors, and their rates."""

from dataclasses import dataclass, field
from typing import Literal

from floodwall.detection.events import EndReason, Event, Sender, event_id
from floodwall.detection.sightings import Rates, Sighting
from floodwall.detection.windows import TICK
from floodwall.mitigation.match import Match
from floodwall.mitigation.tcpdump import as_filter
from floodwall.records.addresses import Target
from floodwall.records.vectors import Vector

STEADY = 10 * TICK


@dataclass
class Strand:
    """One vector of an incident."""

    name: str
    match: Match
    senders: list[Sender] | None
    peak: Rates
    evidence: dict[str, float]  # at its start
    has_baseline: bool
    recent: list[tuple[int, Rates]] = field(default_factory=list)  # with each window's start

    def steadied(self, rates: Rates, start: int) -> Rates:
        """Averaged over the last windows, since a router may stamp a second's flows with one time."""
        self.recent = [*(one for one in self.recent if 0 < start - one[0] < STEADY), (start, rates)]
        windows = (start - self.recent[0][0]) // TICK + 1
        return Rates(*(sum(values) / windows for values in zip(*(one for _, one in self.recent), strict=True)))


@dataclass
class Incident:
    target: Target
    onset: int
    last_seen: int
    score: float = 0.0
    patience: int = 0  # how long its exporter may take to report its flows again
    strands: dict[Vector, Strand] = field(default_factory=dict)
    ended: int | None = None

    def absorb(self, sighting: Sighting, describe: bool) -> Strand | None:
        """Return the strand, if it is new. Only if asked to `describe` it does an old one's match widen."""
        window, strand = sighting.evidence.window, self.strands.get(sighting.vector)
        self.last_seen, self.score = max(self.last_seen, window.start + TICK), max(self.score, sighting.score)
        rates = sighting.rates(since_it_began=not strand)
        if not strand:
            has_baseline = bool(sighting.evidence.reading.is_surge[sighting.rows[0]])
            strand = Strand(sighting.name(), *sighting.description(), rates, sighting.shown(), has_baseline)
            self.strands[sighting.vector] = strand
            strand.recent.append((window.start, rates))
            return strand
        if describe and ((escapes := sighting.escapes(strand.match)) or rates >= strand.peak):
            match, strand.senders = sighting.description()
            strand.match = strand.match.widened(match) if escapes else strand.match
        strand.peak = max(strand.peak, strand.steadied(rates, window.start) if window.is_spread else rates)
        return None

    def event(
        self, kind: Literal["start", "update", "end"], time: int, about: list[Strand], reason: EndReason | None = None
    ) -> Event:
        """With the rates of the busiest strand that it is `about`."""
        busiest = max(about, key=lambda strand: strand.peak)
        filters = (as_filter(strand.match, self.target) for strand in self.strands.values())
        return Event(
            event=kind,
            id=event_id(str(self.target), self.onset),
            victim=str(self.target),
            time=time / 1e6,
            vector=busiest.name,
            vectors=list(dict.fromkeys(strand.name for strand in self.strands.values())),
            onset=self.onset / 1e6,
            last_seen=min(self.last_seen, time) / 1e6,
            score=round(self.score, 4),
            flows_per_second=round(busiest.peak.flows),
            packets_per_second=round(busiest.peak.packets),
            bits_per_second=round(busiest.peak.bits),
            spoofed=busiest.senders is None,
            top_sources=busiest.senders or [],
            filter=" or ".join(f"({text})" for text in dict.fromkeys(filters)),
            evidence=busiest.evidence,
            reason=reason,
        )
