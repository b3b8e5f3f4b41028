"""What training and trying the context model found."""

from dataclasses import dataclass, replace

import numpy as np

from floodwall.learning.datasets.labelled import Labelled
from floodwall.learning.evaluation.figures import Evaluated
from floodwall.learning.evaluation.findings import Validation
from floodwall.learning.evaluation.gates import Check, checks
from floodwall.learning.evaluation.trial import Trial
from floodwall.learning.evasion.swaps import swappable
from floodwall.records.schema import Columns
from floodwall.runtime.manifest import ContextModel
from floodwall.support.statistics import Rate
from floodwall.workspace.params import ContextGates, Params


@dataclass(frozen=True)
class InContext:
    features: list[str]
    evaluated: Evaluated
    second_recall: Rate
    usual: dict[str, float]
    validated: Validation
    real_rows: int  # from the operator's files, or floods over them

    @property
    def numbers(self) -> dict[str, float | None]:
        return self.evaluated.test.numbers() | {"second_recall": self.second_recall.value}

    def for_the_manifest(self) -> ContextModel:
        return ContextModel(self.features, self.evaluated.threshold, self.numbers, self.usual, not self.real_rows)

    def checks(self, gate: ContextGates) -> list[Check]:
        found = [
            check for check in checks(self.evaluated.test, gate) if check.metric != "raw_recall"
        ]  # all rows are raw
        found.append(Check("second_recall", self.second_recall.value or 0, gate.second_recall))
        return [replace(check, with_context=True) for check in found]


def trial_in_context(rows: Labelled, generated: Columns, features: list[str], params: Params) -> Trial:
    return Trial(rows, generated, swappable(features), np.ones(len(rows), bool), params.evaluate, params.seed)
