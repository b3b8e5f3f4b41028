"""Stratified cross-validation, and a probe of what an output gives away."""

from collections.abc import Callable

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import StratifiedKFold, cross_val_score

from floodwall.evaluation.controls import CrossValidation, Fold
from floodwall.features.transforms import signed_log
from floodwall.progress import track
from floodwall.traffic.dataset import Labelled
from floodwall.traffic.schema import Array, Columns


def cross_validate(
    rows: Labelled, fit: Callable[[Labelled], Callable[[Columns], Array]], folds: int, seed: int
) -> CrossValidation:
    """`fit` gets one fold's training rows and nothing else, and returns a function that flags attacks."""
    results = []
    splits = StratifiedKFold(folds, shuffle=True, random_state=seed).split(rows.attack, rows.attack)
    for inside, outside in track(list(splits), "Cross-validating", "fold"):
        held_out = Labelled(rows.frame[outside])
        flagged = fit(Labelled(rows.frame[inside]))(held_out.columns)
        results.append(Fold(float(flagged[held_out.attack].mean()), float(flagged[~held_out.attack].mean())))
    return CrossValidation(results)


def recoverable(seen: Array, sensitive: Columns, seed: int) -> float:
    """How much of the attributes' variance a fresh probe explains from `seen`, on rows that it was not fitted to."""
    probe = HistGradientBoostingRegressor(max_iter=50, random_state=seed)
    order = np.random.default_rng(seed).permutation(len(seen))
    explained = [
        max(cross_val_score(probe, seen[order], signed_log(values[order]), cv=2).mean(), 0)
        for values in sensitive.values()
        if np.ptp(values)
    ]
    return float(np.mean(explained)) if explained else 0.0
