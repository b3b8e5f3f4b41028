"""What decoding found out about the exporters, beside their flows."""

from collections import Counter
from dataclasses import dataclass, field

NO_TEMPLATE = "data sets whose template never came"
CUT_OFF = "datagrams that were cut off or malformed"


@dataclass
class Health:
    formats: set[str] = field(default_factory=set)
    datagrams: int = 0
    lost: Counter[str] = field(default_factory=Counter)  # what could not be read, by reason
    missing_templates: set[str] = field(default_factory=set)
    sequence_gaps: int = 0  # records or datagrams that were numbered and never arrived
    active_timeout: int | None = None  # seconds; the longest that any exporter states
    inactive_timeout: int | None = None

    @property
    def notes(self) -> list[str]:
        return [f"{count:,} {reason}" for reason, count in self.lost.items() if count]
