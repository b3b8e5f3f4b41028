"""What a trial finds out about a model."""

from dataclasses import dataclass

from floodwall.runtime.manifest import CurvePoint
from floodwall.support.statistics import Rate


@dataclass(frozen=True)
class Confusion:
    caught: int
    missed: int
    wrongly_flagged: int
    left_alone: int

    @property
    def f1(self) -> float:
        return 2 * self.caught / (2 * self.caught + self.wrongly_flagged + self.missed)


@dataclass(frozen=True)
class BudgetPoint:
    queries: int  # that the attacker may spend on each record
    recall: float


@dataclass(frozen=True)
class Figures:
    """One model at one threshold, on one split."""

    rates: dict[str, Rate]  # by metric, such as recall or adv5_real
    by_group: dict[str, dict[str, Rate]]  # source_recall, source_fpr, family_recall and raw_recall, by source or family
    confusion: Confusion
    curve: list[CurvePoint]
    recall_by_budget: list[BudgetPoint]

    def value(self, metric: str, group: str | None = None) -> float:
        """NaN if there are no rows to measure it on."""
        rate = self.rates[metric] if group is None else self.by_group[metric].get(group)
        return float("nan") if rate is None or rate.value is None else rate.value

    def numbers(self) -> dict[str, float | None]:
        return {metric: rate.value for metric, rate in self.rates.items()} | {"f1": self.confusion.f1}


@dataclass(frozen=True)
class Evaluated:
    threshold: float
    threshold_set_on: str  # whose benign rows
    size_bytes: int
    validation: Figures
    test: Figures
