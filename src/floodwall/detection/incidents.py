"""One incident: its victim, its vectors, their rates and their rules."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from floodwall.detection.course import Course
from floodwall.detection.events import EndReason, Event, Sender
from floodwall.detection.judges import THRESHOLD
from floodwall.detection.sightings import Rates, Sighting
from floodwall.detection.windows import TICK, Window
from floodwall.mitigation.match import ANY_LENGTH, FEW, UDP_KINDS, Address, Match
from floodwall.mitigation.rules import KNOWN_USUAL, Flood, Rule, Spared, Usual, first_match, rule_for
from floodwall.mitigation.specimens import share
from floodwall.mitigation.tcpdump import as_filter
from floodwall.mitigation.written import WrittenRule
from floodwall.records.addresses import Target, address_keys
from floodwall.records.schema import Array
from floodwall.records.vectors import Kind, Vector
from floodwall.sources.packets.packet import Link

STEADY = 10 * TICK
CASE_ROWS = 20  # of each vector's evidence are kept
COMPANIONS = {
    Vector(Kind.ICMP, is_icmp_error=True): "ICMP errors beside it",
    Vector(Kind.FRAGMENT): "fragments beside it",
}
SLIPPED, ESCAPED_SAMPLES = 0.03, 10  # of a flood at its peak, and packets, that must escape its rule for that to widen


@dataclass
class Strand:
    """One vector of an incident."""

    name: str
    match: Match  # with all its senders, of which the rule may have only the heaviest
    rule: Rule
    flood: Flood  # that the rule was made from
    usual: Usual
    senders: list[Sender] | None
    peak: Rates
    evidence: dict[str, float]  # at its start
    has_baseline: bool
    recent: list[tuple[int, Rates]] = field(default_factory=list)  # with each window's start
    judged: list[Array] = field(default_factory=list)  # the features of the first rows that the judge flagged
    latest: tuple[int, Array] = (0, np.empty(0, int))  # its last window's start, and its flows there
    companions: dict[Vector, Rule] = field(default_factory=dict)  # for the errors and fragments that come with it

    def steadied(self, rates: Rates, start: int) -> Rates:
        """Averaged over the last windows, since a router may stamp a second's flows with one time."""
        self.recent = [*(one for one in self.recent if 0 < start - one[0] < STEADY), (start, rates)]
        windows = (start - self.recent[0][0]) // TICK + 1
        return Rates(*(sum(values) / windows for values in zip(*(one for _, one in self.recent), strict=True)))


def _come_from(specimens: Array, others: Array) -> Array:
    """Whether each has a sender that the others have too."""
    mine, theirs = (address_keys(one["src_hi"], one["src_lo"]) for one in (specimens, others))
    return np.isin(mine, theirs)


def _without_the_flood(usual: Usual, sighting: Sighting, has_baseline: bool) -> Usual:
    """Bots may have been at it for a while, and with no baseline so may any flood. What comes beside it then counts."""
    if len(usual.specimens) < KNOWN_USUAL:
        usual = Usual(sighting.beside(), TICK / 1e6)
    seen, flood = usual.specimens, sighting.flood.specimens
    is_its = _come_from(seen, flood)
    if sighting.vector.kind != Kind.ESTABLISHED:
        is_its = (is_its | (seen["code"] == sighting.vector.code)) & (not has_baseline)
    return Usual(seen[~is_its], usual.seconds)


@dataclass
class Incident:
    id: str
    target: Target
    onset: int
    last_seen: int
    usual: Usual
    regulars: Array  # the usual specimens from before even a slow attack can have begun
    spared: Spared
    course: Course = field(default_factory=Course)
    score: float = 0.0
    patience: int = 0  # how long its exporter may take to report its flows again
    unheard: int = 0  # how long its feed has been silent, since it was last seen
    exporter: Address = (0, 0)  # that reports most of it
    strands: dict[Vector, Strand] = field(default_factory=dict)
    ended: int | None = None
    has_new_rules: bool = False  # until whoever acts on them has taken them

    def _named_rules(self) -> list[tuple[str, Rule]]:
        strands = self.strands.values()
        companions = {
            vector: rule for one in strands for vector, rule in one.companions.items() if vector not in self.strands
        }
        beside = [(COMPANIONS[vector], rule) for vector, rule in companions.items()]
        return [*((strand.name, strand.rule) for strand in strands), *beside]

    def rules(self) -> list[Rule]:
        return [rule for _, rule in self._named_rules()]

    def peak(self) -> Rates:
        """Of all its vectors together."""
        course, peaks = self.course, [strand.peak for strand in self.strands.values()]
        packets, size = (max(counts, default=0) / course.seconds for counts in (course.packets, course.bytes))
        return Rates(*map(max, zip(Rates(packets, 0, 8 * size), *peaks, strict=True)))

    def inherit(self, narrower: Incident) -> None:
        """What was safe to drop there may not be in the rest of this prefix."""
        for vector, old in narrower.strands.items():
            seen = self.usual.specimens
            usual = Usual(seen[(seen["code"] != vector.code) | old.has_baseline], self.usual.seconds)
            rule = rule_for(self.target, old.match, old.flood, usual, self.spared)
            self.strands[vector] = replace(old, rule=rule, usual=usual, judged=[], companions={})

    def count(self, window: Window, members: Array) -> None:
        self.last_seen, self.unheard = max(self.last_seen, window.start + TICK), 0
        whole = TICK / window.length
        packets, size = (float(counts[members].sum()) * whole for counts in (window.packets, window.size))
        self.course.add((window.start - self.onset) / 1e6, packets, size)

    def _new_strand(self, sighting: Sighting) -> Strand:
        has_baseline = bool(sighting.evidence.reading.is_surge[sighting.rows[0]])
        usual, rates = _without_the_flood(self.usual, sighting, has_baseline), sighting.rates(since_it_began=True)
        # Regular visitors may be flagged along with the bots, and must not be named with them.
        is_new = ~_come_from(sighting.flood.specimens, self.regulars)
        are_most = sighting.vector.kind == Kind.ESTABLISHED and share(is_new, sighting.flood.specimens) > 0.5
        flood = sighting.flood._replace(specimens=sighting.flood.specimens[is_new]) if are_most else sighting.flood
        match = first_match(sighting.vector, flood, usual)
        rule = rule_for(self.target, match, flood, usual, self.spared)
        strand = Strand(
            sighting.name(), match, rule, flood, usual, sighting.senders(), rates, sighting.shown(), has_baseline
        )
        strand.recent.append((sighting.evidence.window.start, rates))
        self.exporter = sighting.exporter()
        self.course.usual = self.course.usual or float(sighting.evidence.usual_at_target[sighting.rows[0]])
        return strand

    def _widen(self, strand: Strand, sighting: Sighting) -> None:
        """A few ordinary flows among the flood's are no reason to."""
        seen = sighting.flood.specimens
        if strand.match.sources:
            is_alike = replace(strand.match, sources={}).has_its_ends(seen) & ~_come_from(seen, self.regulars)
            seen = seen[strand.match.has_its_senders(seen) | is_alike]
        escaped = seen[~strand.match.surely_takes(seen)]
        whole = max(seen["packets"].sum(), strand.peak.packets * TICK / 1e6)
        if escaped["samples"].sum() < ESCAPED_SAMPLES or escaped["packets"].sum() < SLIPPED * whole:
            return
        wider = strand.match.widened(Match.of(sighting.vector, seen, by_sender=len(strand.match.sources) > FEW))
        if share(wider.surely_takes(seen) & ~strand.match.surely_takes(seen), seen) >= SLIPPED / 2:
            strand.match, self.has_new_rules = wider, True
            strand.flood = sighting.flood._replace(specimens=seen)
            strand.rule = rule_for(self.target, strand.match, strand.flood, strand.usual, self.spared)

    def _add_companions(self, strand: Strand, sighting: Sighting) -> None:
        for vector in COMPANIONS.keys() - strand.companions.keys() if sighting.vector.kind in UDP_KINDS else ():
            if flood := sighting.accompanying(vector):
                usual = Usual(
                    strand.usual.specimens[strand.usual.specimens["code"] != vector.code], strand.usual.seconds
                )
                usual = strand.usual if strand.has_baseline else usual
                match = Match.of(vector, flood.specimens)
                strand.companions[vector] = rule_for(
                    self.target, replace(match, sources={}, lengths=ANY_LENGTH), flood, usual, self.spared
                )
                self.has_new_rules = True

    def absorb(self, sighting: Sighting, describe: bool) -> Strand | None:
        """Return the strand, if it is new. Only if asked to `describe` it does an old one's rule widen."""
        window, known = sighting.evidence.window, self.strands.get(sighting.vector)
        strand = self.strands[sighting.vector] = known or self._new_strand(sighting)
        self.count(window, sighting.members)
        self.score = max(self.score, sighting.score)
        if sighting.score > THRESHOLD and len(strand.judged) < CASE_ROWS:
            strand.judged += list(sighting.evidence.table[sighting.rows[:2]])
        strand.latest = window.start, sighting.culprits
        if describe or not known:
            self._add_companions(strand, sighting)
        if not known:
            return strand
        rates = sighting.rates(since_it_began=False)
        if describe:
            self._widen(strand, sighting)
            if rates.packets >= 1.05 * strand.peak.packets:
                strand.senders = sighting.senders()
        strand.peak = max(strand.peak, strand.steadied(rates, window.start) if window.is_spread else rates)
        return None

    def event(
        self,
        kind: Literal["start", "update", "end"],
        time: int,
        link: Link,
        about: list[Strand] | None = None,
        reason: EndReason | None = None,
    ) -> Event:
        """With the rates of the busiest strand that it is `about`, or else of all."""
        strands = list(self.strands.values())
        busiest = max(about or strands, key=lambda strand: strand.peak)
        return Event(
            event=kind,
            id=self.id,
            victim=str(self.target),
            time=time / 1e6,
            vector=busiest.name,
            vectors=list(dict.fromkeys(strand.name for strand in strands)),
            onset=self.onset / 1e6,
            last_seen=min(self.last_seen, time) / 1e6,
            score=round(self.score, 4),
            flows_per_second=round(busiest.peak.flows),
            packets_per_second=round(busiest.peak.packets),
            bits_per_second=round(busiest.peak.bits),
            spoofed=busiest.senders is None,
            top_sources=busiest.senders or [],
            filter=as_filter(self.rules(), link.tags),
            evidence=busiest.evidence,
            rules=[WrittenRule.of(name, rule, link) for name, rule in self._named_rules()],
            reason=reason,
        )
