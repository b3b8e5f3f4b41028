"""What the checks on the method find."""

from dataclasses import dataclass
from statistics import fmean, pstdev


@dataclass(frozen=True)
class Hardening:
    """One repeat of the recipe, and its test figures."""

    with_gan: bool
    seed: int
    metrics: dict[str, float | None]


@dataclass(frozen=True)
class Fold:
    recall: float
    fpr: float

    @property
    def balanced_accuracy(self) -> float:
        return (self.recall + 1 - self.fpr) / 2


@dataclass(frozen=True)
class CrossValidation:
    folds: list[Fold]

    @property
    def mean(self) -> float:
        return fmean(fold.balanced_accuracy for fold in self.folds)

    @property
    def deviation(self) -> float:
        return pstdev(fold.balanced_accuracy for fold in self.folds)


@dataclass(frozen=True)
class Controls:
    quick: bool
    hardenings: list[Hardening]
    cross_validation: CrossValidation | None
