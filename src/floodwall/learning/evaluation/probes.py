"""What a model costs to run, which features it leans on, and how it names attacks."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from floodwall.learning.datasets.labelled import Labelled
from floodwall.records.columns import take
from floodwall.records.labels import BENIGN
from floodwall.records.schema import Array, Columns
from floodwall.runtime.bundle import Bundle
from floodwall.runtime.model import CHUNK_ROWS, Model
from floodwall.runtime.scorer import families

GIVEAWAY = 0.97  # balanced accuracy from one feature alone, above which the report warns
SAMPLE = 4000


@dataclass(frozen=True)
class Speed:
    latency_p50_us: float  # of one record
    latency_p99_us: float
    rows_per_second: float


@dataclass(frozen=True)
class Reliance:
    """On one feature, in balanced accuracy."""

    feature: str
    lost: float  # when it is shuffled
    alone: float


def _seconds(work: Callable[[], object], times: int) -> Array:
    marks = [time.perf_counter()]
    for _ in range(times):
        work()
        marks.append(time.perf_counter())
    return np.diff(marks)


def speed(model: Model, rows: Labelled) -> Speed:
    """On one core, from normalised columns to scores."""
    one, many = take(rows.columns, slice(1)), take(rows.columns, np.arange(CHUNK_ROWS) % len(rows))
    model.warm()
    latency = _seconds(lambda: model.score(one), 200)
    fastest = float(_seconds(lambda: model.score(many, parallel=False), 3).min())
    return Speed(float(np.median(latency) * 1e6), float(np.quantile(latency, 0.99) * 1e6), CHUNK_ROWS / fastest)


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


def reliance(model: Model, threshold: float, train: Labelled, held_out: Labelled, seed: int) -> list[Reliance]:
    """For each feature, the balanced accuracy lost when it is shuffled, and what it reaches alone."""
    rng = np.random.default_rng(seed)
    rows = Labelled(held_out.frame.filter(pl.int_range(pl.len()).shuffle(seed).over("attack") < SAMPLE // 2))

    def accuracy(columns: Columns) -> float:
        return _balanced_accuracy(model.score(columns) > threshold, rows.attack)

    whole = accuracy(rows.columns)
    lost = {
        name: whole - accuracy(rows.columns | {name: rng.permutation(rows.columns[name])}) for name in model.features
    }
    return [
        Reliance(name, lost[name], _alone(name, train, held_out)) for name in sorted(lost, key=lambda name: -lost[name])
    ]


def naming_matrix(bundle: Bundle, rows: Labelled) -> dict[str, dict[str, int]] | None:
    """For a model that names attacks: each true family's records, by what they were called."""
    if (named := families(bundle, rows.columns, bundle.model.score(rows.columns))) is None:
        return None
    return confusion(rows.frame["family"], named.fill_null(BENIGN))


def confusion(truth: pl.Series, called: pl.Series) -> dict[str, dict[str, int]]:
    counts, names = Counter(zip(truth, called, strict=True)), sorted({*truth, *called})
    return {true: {name: counts[true, name] for name in names} for true in sorted(set(truth))}
