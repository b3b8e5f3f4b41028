"""What a model costs to run, and which features it leans on."""

import time
from collections.abc import Callable

import numpy as np
import polars as pl

from floodwall.runtime.model import Model
from floodwall.traffic.dataset import Labelled, take
from floodwall.traffic.schema import Array

GIVEAWAY = 0.97  # balanced accuracy from one feature alone, above which the report warns
SAMPLE = 4000


def _seconds(work: Callable[[], object], times: int) -> Array:
    marks = [time.perf_counter()]
    for _ in range(times):
        work()
        marks.append(time.perf_counter())
    return np.diff(marks)


def speed(model: Model, rows: Labelled) -> dict[str, float]:
    """On one core, from normalised columns to scores."""
    one, many = take(rows.columns, slice(1)), take(rows.columns, np.arange(SAMPLE) % len(rows))
    latency = _seconds(lambda: model.score(one), 200)
    return {
        "latency_p50_us": float(np.median(latency) * 1e6),
        "latency_p99_us": float(np.quantile(latency, 0.99) * 1e6),
        "rows_per_second": SAMPLE / float(_seconds(lambda: model.score(many, parallel=False), 3).min()),
    }


def _balanced_accuracy(flagged: Array, attack: Array) -> float:
    return float(flagged[attack].mean() + 1 - flagged[~attack].mean()) / 2


def _alone(name: str, train: Labelled, held_out: Labelled) -> float:
    """Balanced accuracy of a lookup table on this feature's training quantiles."""
    edges = np.unique(np.quantile(train.columns[name], np.linspace(0, 1, 200), method="nearest"))

    def cell(values: Array) -> Array:  # a value that is itself an edge has its own cell
        return np.searchsorted(edges, values) + np.searchsorted(edges, values, "right")

    lean = np.where(train.attack, 1 / train.attack.sum(), -1 / (~train.attack).sum())
    table = np.bincount(cell(train.columns[name]), lean, 2 * len(edges) + 1) > 0
    return _balanced_accuracy(table[cell(held_out.columns[name])], held_out.attack)


def reliance(model: Model, threshold: float, train: Labelled, held_out: Labelled, seed: int) -> list[dict[str, object]]:
    """For each feature, the balanced accuracy lost when it is shuffled, and what it reaches alone."""
    rng = np.random.default_rng(seed)
    rows = Labelled(held_out.frame.filter(pl.int_range(pl.len()).shuffle(seed).over("attack") < SAMPLE // 2))
    whole = _balanced_accuracy(model.score(rows.columns) > threshold, rows.attack)
    lost = {
        name: whole
        - _balanced_accuracy(
            model.score(rows.columns | {name: rng.permutation(rows.columns[name])}) > threshold, rows.attack
        )
        for name in model.features
    }
    return [
        {"feature": name, "lost": lost[name], "alone": _alone(name, train, held_out)}
        for name in sorted(lost, key=lambda name: -lost[name])
    ]
