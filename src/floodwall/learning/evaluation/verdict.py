"""What the gate stage decides."""

from dataclasses import dataclass

from floodwall.learning.evaluation.advice import Advice
from floodwall.learning.evaluation.gates import Check
from floodwall.learning.evaluation.scenarios import Played


@dataclass(frozen=True)
class Verdict:
    winner: str  # a detector's name
    version: str
    checks: dict[str, list[Check]]  # by detector; only the winner's include the scenarios
    scenarios: list[Played]
    uses_record_model: bool
    advice: list[Advice]  # one for each gate that the winner failed

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks[self.winner])
