"""From the victim model's scores to incidents that start, last and end."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from floodwall.detection.events import EndReason, Event, Sender, top_senders
from floodwall.detection.evidence import Row
from floodwall.detection.lists import Lists
from floodwall.detection.windows import TICK, Window
from floodwall.mitigation.match import Match
from floodwall.mitigation.tcpdump import as_filter
from floodwall.records.addresses import Target
from floodwall.records.flows import Flows
from floodwall.records.schema import Array
from floodwall.records.vectors import Kind, Vector, vector_codes

THRESHOLD = 0.5
# Hysteresis: what keeps an incident open is far less than what opens one.
LINGERING_PEAK, LINGERING_BASELINE, LINGERING_SHARE = 0.001, 2, 0.1

STEADY = EXPORT_SLACK = 10 * TICK
_RATES = ("flows", "packets", "bits")
_EVIDENCE = ("sources", "share", "mean_size", "size_entropy", "over_baseline", "record_flagged", "known_bad")


@dataclass
class Incident:
    target: Target
    onset: int
    last_seen: int
    peak: Row  # the busiest row so far, without its flows
    senders: list[Sender] | None = None
    score: float = 0.0
    patience: int = 0  # how long its exporter may take to report its flows again
    matches: dict[Vector, Match] = field(default_factory=dict)
    ended: int | None = None
    recent: dict[tuple[Target, Vector], list[tuple[int, Row]]] = field(default_factory=dict)  # with each window's start

    def steadied(self, row: Row, start: int) -> Row:
        """With its rates averaged over the last windows, since a router may stamp a second's flows with one time."""
        earlier = self.recent.get((row.target, row.vector), [])
        kept = self.recent[row.target, row.vector] = [
            *(one for one in earlier if 0 < start - one[0] < STEADY),
            (start, row),
        ]
        windows = (start - kept[0][0]) // TICK + 1
        rates = {name: sum(one.features[name] for _, one in kept) / windows for name in _RATES}
        return replace(row, features=row.features | rates)

    def event(self, time: int, end_reason: EndReason | None = None) -> Event:
        measured = self.peak.features
        return Event(
            event="end" if end_reason else "start",
            victim=str(self.target),
            time=time / 1e6,
            vector=self.peak.vector.name,
            vectors=[vector.name for vector in self.matches],
            onset=self.onset / 1e6,
            last_seen=min(self.last_seen, time) / 1e6,
            score=round(self.score, 4),
            flows_per_second=round(measured["flows"]),
            packets_per_second=round(measured["packets"]),
            bits_per_second=round(measured["bits"]),
            spoofed=self.senders is None,
            top_sources=self.senders or [],
            filter=" or ".join(f"({as_filter(match, self.target)})" for match in self.matches.values()),
            evidence={name: round(measured[name], 3) for name in _EVIDENCE},
            reason=end_reason,
        )


class Tracker:
    def __init__(self, lists: Lists, hold_seconds: float) -> None:
        self._lists, self._hold = lists, round(hold_seconds * 1e6)
        self._open: dict[Target, Incident] = {}
        self._recent: list[Incident] = []  # open, or ended so lately that their flows may still be in the meter

    def _covering(self, row: Row) -> Incident | None:
        wide = self._open.get(row.target.prefix)
        return wide if wide and row.vector in wide.matches else self._open.get(row.target)

    def under_attack(self, row: Row) -> bool:
        return bool((incident := self._covering(row)) and row.vector in incident.matches)

    def _absorb(self, incident: Incident, row: Row, score: float, window: Window) -> None:
        flows = window.flows.take(row.members)
        match, known = Match.of(row.vector, flows), incident.matches.get(row.vector)
        incident.matches[row.vector] = known.widened(match) if known else match
        incident.last_seen, incident.score = max(incident.last_seen, window.start + TICK), max(incident.score, score)
        if window.live_at:
            incident.patience = max(incident.patience, window.live_at - int(np.median(flows.start)) + EXPORT_SLACK)
        if window.is_spread:
            row = incident.steadied(row, window.start)
        if row.features["packets"] >= incident.peak.features["packets"]:
            incident.peak, incident.senders = row, top_senders(row.vector, flows, window.packets[row.members])

    def _lingers(self, incident: Incident, row: Row, window: Window) -> bool:
        if not (match := incident.matches.get(row.vector)) or row.vector.kind == Kind.ESTABLISHED:
            return False  # ordinary connections must not hold a connection flood open
        alike = match.matches(window.flows.take(row.members), np.full(len(row.members), row.vector.code)).mean()
        floor = max(LINGERING_PEAK * incident.peak.features["flows"], LINGERING_BASELINE * row.baseline)
        return bool(alike * row.features["flows"] >= floor and alike * row.features["share"] >= LINGERING_SHARE)

    def judge(self, window: Window, rows: list[Row], scores: Array) -> Iterator[Event]:
        opened = []
        for row, score in zip(rows, scores.tolist(), strict=True):
            incident = self._covering(row)
            if score > THRESHOLD and row.could_be_flood:
                if not incident:
                    incident = self._open[row.target] = Incident(row.target, window.start, window.start, row)
                    opened.append(incident)
                self._absorb(incident, row, score, window)
            elif incident and self._lingers(incident, row, window):
                incident.last_seen = max(incident.last_seen, window.start + TICK)
        self._recent += opened
        yield from (incident.event(window.judged) for incident in opened)

    def expire(self, clock: int, everything: bool) -> Iterator[Event]:
        """End incidents that have been quiet for long enough, or all of them if the input has stopped."""
        for incident in list(self._open.values()):
            due = incident.last_seen + max(self._hold, incident.patience)
            quiet = clock >= due
            if quiet or everything:
                incident.ended = min(clock, due)
                del self._open[incident.target]
                yield incident.event(incident.ended, "quiet" if quiet else "input ended")

    def forget_before(self, time: int) -> None:
        """No flow that began before `time` is still to be judged."""
        self._recent = [one for one in self._recent if one.ended is None or one.ended >= time]

    def drop_reasons(self, flows: Flows, codes: Array | None = None) -> Array:
        """Why each finished flow should be dropped, or None to forward it. `codes` are of any known vectors."""
        reasons = np.full(len(flows), None, object)
        if codes is None:
            codes = vector_codes(flows) if self._recent else reasons
        for incident in self._recent:
            # A flood may begin too late in the window before its onset to stand out there.
            during = (flows.end >= incident.onset - TICK) & (flows.start <= (incident.ended or np.inf))
            if (suspect := during & incident.target.covers(*flows.destinations)).any():
                for vector, match in incident.matches.items():
                    reasons[suspect & match.matches(flows, codes)] = vector.name
        reasons[self._lists.known_bad.contain(*flows.sources)] = "known bad source"
        reasons[self._lists.never_drop.contain(*flows.sources)] = None
        return reasons
