"""Stratified cross-validation, and a probe of what an output gives away."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import StratifiedKFold, cross_val_score

from floodwall.features.transforms import signed_log
from floodwall.progress import track
from floodwall.traffic.dataset import Labelled
from floodwall.traffic.schema import Array, Columns


def cross_validate(
    rows: Labelled, fit: Callable[[Labelled], Callable[[Columns], Array]], folds: int, seed: int
) -> dict[str, Any]:
    """`fit` gets one fold's training rows and nothing else, and returns a function that flags attacks."""
    results = []
    splits = StratifiedKFold(folds, shuffle=True, random_state=seed).split(rows.attack, rows.attack)
    for inside, outside in track(list(splits), "Cross-validating", "fold"):
        held_out = Labelled(rows.frame[outside])
        flagged = fit(Labelled(rows.frame[inside]))(held_out.columns)
        recall, fpr = float(flagged[held_out.attack].mean()), float(flagged[~held_out.attack].mean())
        results.append({"recall": recall, "fpr": fpr, "balanced_accuracy": (recall + 1 - fpr) / 2})
    accuracies = [result["balanced_accuracy"] for result in results]
    return {"folds": results, "mean": float(np.mean(accuracies)), "deviation": float(np.std(accuracies))}


def recoverable(seen: Array, sensitive: Columns, seed: int) -> float:
    """How much of the attributes' variance a fresh probe explains from `seen`, on rows that it was not fitted to."""
    probe, order = (
        HistGradientBoostingRegressor(max_iter=50, random_state=seed),
        np.random.default_rng(seed).permutation(len(seen)),
    )
    explained = [
        max(cross_val_score(probe, seen[order], signed_log(values[order]), cv=2).mean(), 0)
        for values in sensitive.values()
        if np.ptp(values)
    ]
    return float(np.mean(explained)) if explained else 0.0
