"""Putting a model through every test on one held-out split."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from floodwall.learning.datasets.labelled import Labelled
from floodwall.learning.evaluation.figures import BudgetPoint, Confusion, Figures
from floodwall.learning.evaluation.thresholds import curves
from floodwall.learning.evasion.search import Outcome, Score, search, windows_of
from floodwall.learning.evasion.second import survives
from floodwall.learning.evasion.swaps import GATE_SIZES, swap
from floodwall.records.columns import size, take
from floodwall.records.identities import out_of_bounds
from floodwall.records.schema import Array, Columns
from floodwall.support.statistics import Rate, rate, rate_of
from floodwall.workspace.params import EvaluateParams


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
        attack = self.real.attack
        scores = score(self.real.columns)
        flagged = scores > threshold
        rates = {
            "recall": rate(flagged[attack]),
            "fpr": rate(flagged[~attack]),
            "precision": rate(attack[flagged]),
            "novel_recall": rate(flagged[attack & self.novel]),
        }
        rates |= {name: rate(hits) for name, hits in self._flagged_when_swapped(score, threshold).items()}
        for k in GATE_SIZES:
            rates[f"adv{k}_recall"] = min(
                rates[f"adv{k}_real"], rates[f"adv{k}_generated"], key=lambda one: one.value or 0
            )

        _, outcome = self._attack(score, threshold)
        rates["adaptive_recall"] = rate(np.isinf(outcome.queries))
        budgets = np.unique(np.geomspace(1, self.params.adaptive_queries + 1, 16).round().astype(int) - 1)
        return Figures(
            rates,
            by_group={
                "family_recall": self._by("family", flagged, attack),
                "raw_recall": self._by_raw_rows(flagged),
                "source_recall": self._by("source", flagged, attack),
                "source_fpr": self._by("source", flagged, ~attack),
            },
            confusion=Confusion(
                caught=int((flagged & attack).sum()),
                missed=int((~flagged & attack).sum()),
                wrongly_flagged=int((flagged & ~attack).sum()),
                left_alone=int((~flagged & ~attack).sum()),
            ),
            curve=curves(scores, attack),
            recall_by_budget=[BudgetPoint(queries, outcome.recall_within(queries)) for queries in budgets.tolist()],
        )

    def errors(self, score: Score, threshold: float) -> pl.DataFrame:
        """The records behind each metric's errors, as they were before any evasion. `metric` says whose."""
        rows = self.real.frame.select("source", "family", *self.real.columns)
        attacks, benign = rows.filter(self.real.attack), rows.filter(~self.real.attack)
        generated = pl.DataFrame(self.generated).with_columns(source=pl.lit("the generator"), family=pl.lit("attack"))
        swapped, (tried, outcome) = self._flagged_when_swapped(score, threshold), self._attack(score, threshold)
        wrong = {
            "recall": attacks.filter(score(self.real.attacks) <= threshold),
            "fpr": benign.filter(score(self.real.benign) > threshold),
            "adaptive_recall": attacks[tried].filter(np.isfinite(outcome.queries)),
        }
        for k in GATE_SIZES:
            wrong[f"adv{k}_real"] = attacks.filter(~swapped[f"adv{k}_real"])
            wrong[f"adv{k}_generated"] = generated.filter(~swapped[f"adv{k}_generated"])
        return pl.concat(found.select(pl.lit(name).alias("metric"), *rows.columns) for name, found in wrong.items())

    def _by(self, column: str, flagged: Array, among: Array) -> dict[str, Rate]:
        groups = self.real.frame[column]
        names = groups.filter(among).unique().sort()
        return {name: rate(flagged[among & (groups == name).to_numpy()]) for name in names}

    def _by_raw_rows(self, flagged: Array) -> dict[str, Rate]:
        """Each record counts as often as it was in the files."""
        rows = self.real.frame.with_columns(caught=pl.col("count") * flagged).filter("attack")
        sums = rows.group_by("family").agg(pl.col("caught", "count").sum()).sort("family")
        return {family: rate_of(caught, count) for family, caught, count in sums.rows()}

    def second_attack(self, score: Score, threshold: float) -> Rate:
        """Recall against the attacker that no training meets, on records drawn as often as they were in the files."""
        rng, counts = np.random.default_rng([self.seed, 1]), self.real.frame.filter("attack")["count"].to_numpy()
        tried = rng.choice(len(counts), min(self.params.adaptive_rows, len(counts)), p=counts / counts.sum())
        attacks, windows = take(self.real.attacks, tried), windows_of(self.real.benign, rng)
        return rate(survives(score, threshold, attacks, windows, self.params.adaptive_queries, rng))

    def _flagged_when_swapped(self, score: Score, threshold: float) -> dict[str, Array]:
        rng, benign = np.random.default_rng(self.seed), self.real.benign

        def flagged(rows: Columns, features: Sequence[str], one_donor: bool = False) -> Array:
            swapped = swap(rows, benign, features, rng, one_donor=one_donor)
            invalid = np.any([faulty for _, faulty in out_of_bounds(swapped)], axis=0)
            return (score(swapped) > threshold) & ~invalid

        hits = {}
        for k in GATE_SIZES:
            hits[f"adv{k}_real"] = flagged(self.real.attacks, self.ranking[:k])
            hits[f"adv{k}_generated"] = flagged(self.generated, self.ranking[:k])
        # Controls: a model that has only learnt "impossible row" fails the first and flags the second.
        hits["adv9_one_donor"] = flagged(self.real.attacks, self.ranking[:9], one_donor=True)
        hits["scrambled_benign_flagged"] = flagged(benign, self.ranking)
        return hits

    def _attack(self, score: Score, threshold: float) -> tuple[Array, Outcome]:
        """Which attack records the adaptive attacker starts from, and how it fares."""
        rng = np.random.default_rng(self.seed)
        tried = rng.permutation(size(self.real.attacks))[: self.params.adaptive_rows]
        windows = windows_of(self.real.benign, rng)
        return tried, search(
            score, threshold, take(self.real.attacks, tried), windows, self.params.adaptive_queries, rng
        )
