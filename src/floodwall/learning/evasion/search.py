"""An attacker who can query the model, and looks for a realizable change that it misses."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from floodwall.learning.evasion.realizable import KNOBS, apply, change_from
from floodwall.records.columns import size, take
from floodwall.records.schema import Array, Columns, is_complete

Score = Callable[[Columns], Array]

TRIES_A_ROUND = 5
EXPLORING = 0.2  # the share of the budget spent on random tries, before climbing from the best


@dataclass(frozen=True)
class Outcome:
    records: Columns  # each record's lowest-scoring version
    queries: Array  # spent until the first miss; infinite where none was found

    def recall_within(self, budget: int) -> float:
        return float((self.queries > budget).mean())


def windows_of(benign: Columns, rng: np.random.Generator) -> Array:
    """Windows worth trying, or an export's flags: ordinary traffic's by frequency, its rare ones, and any others."""
    name, values = ("fwd_window", 65536) if is_complete(benign) else ("fwd_flags", 256)
    seen = benign[name][benign[name] >= 0] if name in benign else np.empty(0)
    pools = [seen, seen, np.unique(seen)] if len(seen) else []
    return np.sort(np.concatenate([rng.choice(pool, 1000) for pool in (*pools, np.arange(values))]))


def random_knobs(rows: int, rng: np.random.Generator) -> Array:
    """Often off, and often at the limit, where evasions tend to lie."""
    knobs = np.clip(rng.uniform(-0.3, 1.15, (KNOBS, rows)), 0, 1)
    knobs[-1] = np.clip(rng.uniform(-0.1, 1, rows), 0, 1)  # the largest window is nothing special
    return knobs


def _mutate(knobs: Array, rng: np.random.Generator) -> Array:
    """Redraw or nudge two or three knobs."""
    rows = knobs.shape[1]
    moved = rng.random(knobs.shape) < 0.25
    moved[rng.integers(KNOBS, size=rows), np.arange(rows)] = True
    nudged = np.clip(knobs + rng.normal(0, 1, knobs.shape) * rng.choice([0.05, 0.2], rows), 0, 1)
    return np.where(moved, np.where(rng.random(knobs.shape) < 0.5, random_knobs(rows, rng), nudged), knobs)


def search(
    score: Score,
    threshold: float,
    attacks: Columns,
    windows: Array,
    budget: int,
    rng: np.random.Generator,
    exploring: float = EXPLORING,
) -> Outcome:
    """Spend up to `budget` queries on each record, stopping at its first miss. `exploring=1` is random tries."""
    best = np.zeros((KNOBS, size(attacks)))
    lowest = score(attacks).copy()
    queries = np.where(lowest > threshold, np.inf, 0)
    for spent in range(0, budget, TRIES_A_ROUND):
        caught = np.flatnonzero(np.isinf(queries))
        if not len(caught):
            break
        tries = min(TRIES_A_ROUND, budget - spent)
        rows = np.tile(caught, tries)
        knobs = random_knobs(len(rows), rng) if spent < exploring * budget else _mutate(best[:, rows], rng)
        records = take(attacks, rows)
        scores = score(apply(change_from(knobs, records, windows), records)).reshape(tries, -1)

        # Equal scores are accepted, to cross the plateaus of trees and saturated nets.
        improved = scores.min(axis=0) <= lowest[caught]
        winners = scores.argmin(axis=0) * len(caught) + np.arange(len(caught))
        best[:, caught[improved]] = knobs[:, winners[improved]]
        lowest[caught] = np.minimum(lowest[caught], scores.min(axis=0))
        missed = scores <= threshold
        queries[caught] = np.where(missed.any(axis=0), spent + 1 + missed.argmax(axis=0), np.inf)
    return Outcome(apply(change_from(best, attacks, windows), attacks), queries)
