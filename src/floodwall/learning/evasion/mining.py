"""Evasions of one detector, for it to train on while it is being fitted."""

import numpy as np
import polars as pl

from floodwall.learning.evasion.search import Score, search, windows_of
from floodwall.records.columns import columns_of, take
from floodwall.records.schema import Columns

RECORDS, QUERIES = 1500, 50  # a round


class Miner:
    def __init__(self, hybrid: pl.DataFrame, seed: int) -> None:
        real, self._rng = hybrid.filter(origin="real"), np.random.default_rng(seed)
        attacks = real.filter("attack")
        self._attacks, self._windows = columns_of(attacks), windows_of(columns_of(real.filter(attack=False)), self._rng)
        self._chances = (attacks["weight"].sqrt() / attacks["weight"].sqrt().sum()).to_numpy()

    def evasions(self, score: Score) -> Columns:
        """The lower-scoring half of what the attacker makes of some real attacks."""
        picked = take(
            self._attacks, self._rng.choice(len(self._chances), min(RECORDS, len(self._chances)), p=self._chances)
        )
        found = search(score, -np.inf, picked, self._windows, QUERIES, self._rng).records
        return take(found, np.argsort(scores := score(found), kind="stable")[: len(scores) // 2])
