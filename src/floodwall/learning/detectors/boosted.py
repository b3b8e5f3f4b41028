"""Gradient-boosted trees."""

from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from sklearn.ensemble import HistGradientBoostingClassifier

from floodwall.learning.detectors.shared.contract import Examples, Fitted
from floodwall.learning.detectors.shared.trees import TreeSettings, fitted_boosting
from floodwall.records.schema import Array

BINS = 255


class Settings(TreeSettings):
    trees: PositiveInt = 200
    leaves: Annotated[int, Field(ge=2)] = 48
    learning_rate: PositiveFloat = 0.15
    l2: PositiveFloat = 1.0
    feature_share: Annotated[float, Field(gt=0, le=1)] = 1.0  # offered to each split
    rising: tuple[str, ...] = ()  # features of which more is never less of an attack


def _snapped(values: Array) -> Array:
    """Move each value to the nearest of at most BINS, with common values among them.

    scikit-learn's own binning of weighted rows takes longer than the fit. It splits these halfway
    between neighbours, so the trees treat unsnapped values just as they would the snapped ones.
    """
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= BINS:
        return values
    mass = np.minimum(counts, len(values) / BINS).cumsum()
    grid = np.unique(distinct[np.searchsorted(mass, np.linspace(0, mass[-1], BINS))])
    return grid[np.searchsorted((grid[1:].astype(np.float64) + grid[:-1]) / 2, values)]


def fit(examples: Examples, settings: Settings, seed: int) -> Fitted:
    model = HistGradientBoostingClassifier(
        max_iter=settings.trees,
        max_leaf_nodes=settings.leaves,
        learning_rate=settings.learning_rate,
        l2_regularization=settings.l2,
        max_features=settings.feature_share,
        monotonic_cst=[int(name in settings.rising) for name in examples.features] if settings.rising else None,
        early_stopping=False,
        random_state=seed,
    )
    x = np.column_stack([_snapped(values) for values in examples.x.T])
    return fitted_boosting(model.fit(x, examples.attack.astype(int), examples.weight))
