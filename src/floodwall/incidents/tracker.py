"""From the victim model's scores to incidents that start, last and end."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from floodwall.incidents.evidence import Row
from floodwall.incidents.signatures import Signature, top_sources
from floodwall.incidents.targets import Lists, Target
from floodwall.incidents.vectors import kind_of, name_of, vectors_of
from floodwall.incidents.windows import TICK, Window
from floodwall.traffic.schema import Array

Event = dict[str, Any]

THRESHOLD = 0.5
# Hysteresis: what keeps an incident open is far less than what opens one.
LINGERING_PEAK, LINGERING_BASELINE, LINGERING_SHARE = 0.001, 2, 0.1

_RATES = {"flows": "flows_per_second", "packets": "packets_per_second", "bits": "bits_per_second"}
_EVIDENCE = ("sources", "share", "mean_size", "size_entropy", "over_baseline", "record_flagged", "known_bad")


@dataclass
class Incident:
    target: Target
    onset: int
    last_seen: int
    peak: Row  # the busiest row so far, without its flows
    senders: list[dict[str, object]] | None = None
    score: float = 0.0
    signatures: dict[int, Signature] = field(default_factory=dict)  # by vector
    ended: int | None = None

    def event(self, kind: str, time: int) -> Event:
        measured = self.peak.features
        return {
            "event": kind,
            "victim": str(self.target),
            "time": time / 1e6,
            "vector": name_of(self.peak.vector),
            "vectors": [name_of(vector) for vector in self.signatures],
            "onset": self.onset / 1e6,
            "last_seen": min(self.last_seen, time) / 1e6,
            "score": round(self.score, 4),
            **{name: round(measured[feature]) for feature, name in _RATES.items()},
            "spoofed": self.senders is None,
            "top_sources": self.senders or [],
            "filter": " or ".join(f"({signature.as_filter(self.target)})" for signature in self.signatures.values()),
            "evidence": {name: round(measured[name], 3) for name in _EVIDENCE},
        }


class Tracker:
    def __init__(self, lists: Lists, hold_seconds: float) -> None:
        self._lists, self._hold = lists, round(hold_seconds * 1e6)
        self._open: dict[Target, Incident] = {}
        self._recent: list[Incident] = []  # open, or ended so lately that their flows may still be in the meter

    def _covering(self, row: Row) -> Incident | None:
        wide = self._open.get(row.target.prefix)
        return wide if wide and row.vector in wide.signatures else self._open.get(row.target)

    def under_attack(self, row: Row) -> bool:
        return bool((incident := self._covering(row)) and row.vector in incident.signatures)

    def _absorb(self, incident: Incident, row: Row, score: float, window: Window) -> None:
        flows = window.flows.take(row.members)
        signature, known = Signature.of(row.vector, flows), incident.signatures.get(row.vector)
        incident.signatures[row.vector] = known.widened(signature) if known else signature
        incident.last_seen, incident.score = window.start + TICK, max(incident.score, score)
        if row.features["packets"] >= incident.peak.features["packets"]:
            incident.peak, incident.senders = row, top_sources(row.vector, flows, window.packets[row.members])

    def _lingers(self, incident: Incident, row: Row, window: Window) -> bool:
        if not (signature := incident.signatures.get(row.vector)) or not kind_of(row.vector):
            return False  # ordinary connections must not hold a connection flood open
        alike = signature.matches(window.flows.take(row.members), np.full(len(row.members), row.vector)).mean()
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
                incident.last_seen = window.start + TICK
        self._recent += opened
        yield from (incident.event("start", window.judged) for incident in opened)

    def expire(self, clock: int, everything: bool) -> Iterator[Event]:
        """End incidents that have been quiet for long enough, or all of them if the input has stopped."""
        for incident in list(self._open.values()):
            quiet = clock >= incident.last_seen + self._hold
            if quiet or everything:
                incident.ended = min(clock, incident.last_seen + self._hold)
                del self._open[incident.target]
                yield incident.event("end", incident.ended) | {"reason": "quiet" if quiet else "input ended"}

    def forget_before(self, time: int) -> None:
        """No flow that began before `time` is still to be judged."""
        self._recent = [one for one in self._recent if one.ended is None or one.ended >= time]

    def drop_reasons(self, flows: Array) -> Array:
        """Why each finished flow should be dropped, or None to forward it."""
        reasons = np.full(len(flows), None, object)
        vectors = vectors_of(flows) if self._recent else reasons
        for incident in self._recent:
            # A flood may begin too late in the window before its onset to stand out there.
            during = (flows["end"] >= incident.onset - TICK) & (flows["start"] <= (incident.ended or np.inf))
            if (during := during & incident.target.covers(flows)).any():
                for vector, signature in incident.signatures.items():
                    reasons[during & signature.matches(flows, vectors)] = name_of(vector)
        source = flows["src_hi"], flows["src_lo"]
        reasons[self._lists.known_bad.contain(*source)] = "known bad source"
        reasons[self._lists.never_drop.contain(*source)] = None
        return reasons
