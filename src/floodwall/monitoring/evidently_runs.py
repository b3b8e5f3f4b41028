"""Evidently's three reports on a window of traffic, beside the champion's reference."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from evidently import BinaryClassification, DataDefinition, Dataset, Report
from evidently.presets import ClassificationPreset, DataDriftPreset, DataSummaryPreset

from floodwall.records.columns import signed_log
from floodwall.records.schema import title_of

Snapshot = Any  # Evidently's result of one report

SUMMARY_ROWS = 2000  # of each side; a snapshot grows with them


def _run(preset: Any, current: pl.DataFrame, reference: pl.DataFrame, definition: DataDefinition) -> Snapshot:
    sides = (Dataset.from_pandas(rows.to_pandas(), definition) for rows in (current, reference))
    with warnings.catch_warnings(action="ignore"):  # of constant columns, which are common here
        return Report([preset]).run(*sides)


def drift(current: pl.DataFrame, reference: pl.DataFrame, names: Sequence[str], significance: float) -> Snapshot:
    """On a log scale, which leaves the Kolmogorov-Smirnov test as it is and makes the plots readable."""
    sides = [
        pl.DataFrame(
            {f"{title_of(name)} (log)": signed_log(rows[name].to_numpy().astype(np.float64)) for name in names}
        )
        for rows in (current, reference)
    ]
    preset = DataDriftPreset(method="ks", threshold=significance)
    return _run(preset, sides[0], sides[1], DataDefinition(numerical_columns=sides[0].columns))


def p_values(snapshot: Snapshot, names: Sequence[str]) -> dict[str, float]:
    """Of a drift report, by column."""
    found = {metric["config"].get("column"): metric["value"] for metric in snapshot.dict()["metrics"]}
    return {name: float(found[f"{title_of(name)} (log)"]) for name in names}


def summary(current: pl.DataFrame, reference: pl.DataFrame, names: Sequence[str]) -> Snapshot:
    sides = [
        rows.select(names).sample(min(rows.height, SUMMARY_ROWS), seed=0).cast(pl.Float64).rename(title_of)
        for rows in (current, reference)
    ]
    return _run(DataSummaryPreset(), sides[0], sides[1], DataDefinition(numerical_columns=sides[0].columns))


def classification(current: pl.DataFrame, reference: pl.DataFrame, threshold: float) -> Snapshot:
    """Both sides need `attack` and `score`, and both classes."""
    sides = [
        rows.select(pl.col("attack").cast(pl.Int64), pl.col("score").cast(pl.Float64)) for rows in (current, reference)
    ]
    # Evidently flags a score that equals its threshold, and Floodwall only one above it.
    preset = ClassificationPreset(probas_threshold=float(np.nextafter(threshold, 2)))
    task = BinaryClassification(target="attack", prediction_probas="score")
    return _run(preset, sides[0], sides[1], DataDefinition(classification=[task]))
