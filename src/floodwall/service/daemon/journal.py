"""What the engine's thread gathers of each open incident, for the keeper to store."""

from dataclasses import dataclass, field

import msgspec
import numpy as np

from floodwall.detection.events import Event
from floodwall.detection.features import FEATURES
from floodwall.detection.incidents import Incident
from floodwall.detection.live_records import LiveRecords
from floodwall.detection.quiets import Quiet
from floodwall.detection.windows import Window
from floodwall.monitoring.history.details import Details, SampledFlow, Stored
from floodwall.monitoring.history.entries import Deed, Entry
from floodwall.records.addresses import address_text
from floodwall.records.flows import FORWARD
from floodwall.records.vectors import Vector
from floodwall.support.clock import stepped

SAMPLE_A_WINDOW, SAMPLE_A_VECTOR, MAX_SAMPLE = 25, 100, 300  # flows
MAX_TIMELINE = 100


def by_the_wall_clock(event: Event) -> Event:
    step = stepped()
    moved = {name: getattr(event, name) + step for name in ("time", "onset", "last_seen")}
    return msgspec.structs.replace(event, **moved) if step else event


def _joined(first: dict[str, list[float]], second: dict[str, list[float]]) -> dict[str, list[float]]:
    return {name: [*first.get(name, []), *second.get(name, [])][:MAX_SAMPLE] for name in first | second}


@dataclass
class Journal:
    incident: Incident
    model: str | None
    before: Stored | None  # if it was open when the daemon stopped
    acted_at: float = 0  # the bits a second of which the actions last heard
    timeline: list[Deed] = field(default_factory=list)
    flows: list[SampledFlow] = field(default_factory=list)
    records: dict[str, list[float]] = field(default_factory=dict)
    sampled: dict[Vector, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.before:
            details, self.model = self.before.details, self.before.entry.model
            self.timeline, self.flows, self.records = details.timeline[:], details.sample[:], details.records

    def tell(self, time: float, text: str) -> None:
        self.timeline = [*self.timeline[: MAX_TIMELINE - 1], Deed(time, text)]

    def sample(self, window: Window, records: LiveRecords) -> None:
        for vector, strand in self.incident.strands.items():
            start, places = strand.latest
            if start == window.start and self.sampled.get(vector, 0) < SAMPLE_A_VECTOR and len(self.flows) < MAX_SAMPLE:
                places = places[:: len(places) // SAMPLE_A_WINDOW + 1]
                flows, self.sampled[vector] = window.flows.take(places), self.sampled.get(vector, 0) + len(places)
                columns = records.of(window.at(places))
                self.records = _joined(self.records, {name: values.tolist() for name, values in columns.items()})
                self.flows += map(
                    SampledFlow,
                    (flows.start / 1e6 + stepped()).tolist(),
                    map(address_text, *flows.sources, strict=True),
                    flows.src_port.tolist(),
                    map(address_text, *flows.destinations, strict=True),
                    *(
                        values.astype(int).tolist()
                        for values in (flows.dst_port, flows.protocol, flows.packets[:, FORWARD])
                    ),
                    strict=True,
                )

    def quiets(self) -> list[Quiet]:
        strands = self.incident.strands.values()
        now = [Quiet.of(self.incident.target, strand.match, strand.peak.packets) for strand in strands]
        return now + [
            old for old in (self.before.quiets if self.before else []) if old.code not in {one.code for one in now}
        ]

    def stored(self, event: Event, patience: float) -> Stored:
        """`event` describes it as it is now."""
        course, has_ended = self.incident.course.copy(), event.event == "end"
        rows = np.nan_to_num([row for strand in self.incident.strands.values() for row in strand.judged])
        judged = dict(zip(FEATURES, rows.T.tolist(), strict=True)) if len(rows) else {}
        old = self.before.entry if self.before else None
        entry = Entry(
            id=event.id,
            victim=event.victim,
            vectors=list(dict.fromkeys([*(old.vectors if old else []), *event.vectors])),
            onset=event.onset,
            last_seen=event.last_seen,
            ended=event.time if has_ended else None,
            reason=event.reason,
            packets=round(sum(course.packets)),
            bytes=round(sum(course.bytes)),
            packets_per_second=max(round(self.incident.peak().packets), old.packets_per_second if old else 0),
            bits_per_second=max(round(self.incident.peak().bits), old.bits_per_second if old else 0),
            model=self.model,
        )
        judged = _joined(self.before.details.judged if self.before else {}, judged)
        details = Details(event, self.timeline, course, self.flows[:MAX_SAMPLE], self.records, judged, patience)
        return Stored(entry, details, self.quiets())
