"""What the gate stage decides."""

from dataclasses import dataclass

from floodwall.learning.context.results import InContext
from floodwall.learning.evaluation.advice import Advice
from floodwall.learning.evaluation.gates import Check
from floodwall.learning.incidents.results import Contest


@dataclass(frozen=True)
class Verdict:
    winner: str  # a detector's name
    version: str
    checks: dict[str, list[Check]]  # by detector; only the winner's include those on incidents
    incidents: Contest
    advice: list[Advice]  # one for each gate that the winner failed
    in_context: InContext | None = None

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks[self.winner])
