"""Stratified cross-validation."""

from collections.abc import Callable

from sklearn.model_selection import StratifiedKFold

from floodwall.learning.datasets.labelled import Labelled
from floodwall.learning.evaluation.controls import CrossValidation, Fold
from floodwall.records.schema import Array, Columns
from floodwall.support.progress import track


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
