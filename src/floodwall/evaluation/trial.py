"""Putting a model through every test on one held-out split."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from floodwall.evaluation.metrics import curves, rate
from floodwall.evasion.search import Score, search, windows_of
from floodwall.evasion.swaps import GATE_SIZES, swap
from floodwall.params import EvaluateParams
from floodwall.traffic.dataset import Labelled, size, take
from floodwall.traffic.identities import out_of_bounds
from floodwall.traffic.schema import Array, Columns

Figures = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    """The same seed gives every model the same evasive rows."""

    real: Labelled
    generated: Columns  # attack rows that no model has trained on
    ranking: Sequence[str]
    novel: Array  # for each real row: no training row equals it on the selected features
    params: EvaluateParams
    seed: int

    def run(self, score: Score, threshold: float) -> Figures:
        real, attack = self.real, self.real.attack
        scores = score(real.columns)
        flagged = scores > threshold
        rates = {
            "recall": rate(flagged[attack]),
            "fpr": rate(flagged[~attack]),
            "precision": rate(attack[flagged]),
            "novel_recall": rate(flagged[attack & self.novel]),
            **self._swaps(score, threshold),
        }
        rates["adaptive_recall"], by_budget = self._adaptive(score, threshold)
        caught, wrong = int(flagged[attack].sum()), int(flagged[~attack].sum())
        missed = int(attack.sum()) - caught
        return {
            **{name: figure["value"] for name, figure in rates.items()},
            "f1": 2 * caught / (2 * caught + wrong + missed),
            "intervals": rates,
            "confusion": {"tp": caught, "fn": missed, "fp": wrong, "tn": int((~attack).sum()) - wrong},
            "family_recall": self._by("family", flagged, attack),
            "source_recall": self._by("source", flagged, attack),
            "source_fpr": self._by("source", flagged, ~attack),
            "curve": curves(scores, attack),
            "recall_by_budget": by_budget,
        }

    def _by(self, column: str, flagged: Array, among: Array) -> Figures:
        groups = self.real.frame[column]
        return {
            name: rate(flagged[among & (groups == name).to_numpy()]) for name in groups.filter(among).unique().sort()
        }

    def _swaps(self, score: Score, threshold: float) -> Figures:
        rng, benign = np.random.default_rng(self.seed), self.real.benign

        def flagged(rows: Columns, features: Sequence[str], one_donor: bool = False) -> Figures:
            swapped = swap(rows, benign, features, rng, one_donor=one_donor)
            invalid = np.any([faulty for _, faulty in out_of_bounds(swapped)], axis=0)
            return rate((score(swapped) > threshold) & ~invalid)

        rates = {}
        for k in GATE_SIZES:
            real = rates[f"adv{k}_real"] = flagged(self.real.attacks, self.ranking[:k])
            generated = rates[f"adv{k}_generated"] = flagged(self.generated, self.ranking[:k])
            rates[f"adv{k}_recall"] = min(real, generated, key=lambda figure: figure["value"])
        # Controls: a model that has only learnt "impossible row" fails the first and flags the second.
        rates["adv9_one_donor"] = flagged(self.real.attacks, self.ranking[:9], one_donor=True)
        rates["scrambled_benign_flagged"] = flagged(benign, self.ranking)
        return rates

    def _adaptive(self, score: Score, threshold: float) -> tuple[Figures, list[Figures]]:
        rng, budget = np.random.default_rng(self.seed), self.params.adaptive_queries
        attacks = take(self.real.attacks, rng.permutation(size(self.real.attacks))[: self.params.adaptive_rows])
        outcome = search(score, threshold, attacks, windows_of(self.real.benign, rng), budget, rng)
        budgets = np.unique(np.geomspace(1, budget + 1, 16).round().astype(int) - 1).tolist()
        by_budget = [{"queries": queries, "recall": outcome.recall_within(queries)} for queries in budgets]
        return rate(np.isinf(outcome.queries)), by_budget
