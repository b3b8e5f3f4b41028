"""Rates, their uncertainty, and the threshold."""

import math
from dataclasses import dataclass

import numpy as np

from floodwall.params import ThresholdParams
from floodwall.runtime.manifest import CurvePoint
from floodwall.traffic.dataset import Labelled
from floodwall.traffic.schema import Array

Z = 1.96


@dataclass(frozen=True)
class Rate:
    """A share of rows, with its 95% Wilson interval."""

    value: float | None  # None if there are no rows
    low: float
    high: float
    rows: int


def rate(hits: Array) -> Rate:
    if not (rows := len(hits)):
        return Rate(None, 0.0, 1.0, 0)
    share = float(hits.mean())
    centre = (share + Z**2 / (2 * rows)) / (1 + Z**2 / rows)
    half = Z * math.sqrt(share * (1 - share) / rows + Z**2 / (4 * rows**2)) / (1 + Z**2 / rows)
    return Rate(share, max(centre - half, 0.0), min(centre + half, 1.0), rows)


def benign_rows_needed(target_fpr: float) -> int:
    return math.ceil(1 / target_fpr)


def threshold_for(benign_scores: Array, target_fpr: float) -> float:
    """The lowest threshold that new benign rows are expected to exceed at most `target_fpr` of the time."""
    rank = max(math.floor(target_fpr * (len(benign_scores) + 1)), 1)
    return float(np.sort(benign_scores)[-rank])


def set_threshold(scores: Array, validation: Labelled, params: ThresholdParams) -> tuple[float, str]:
    """The threshold, and whose benign traffic set it."""
    pooled = threshold_for(scores[~validation.attack], params.target_fpr)
    own = ~validation.attack & (validation.frame["source"] == params.own_network).to_numpy()
    if own.sum() >= params.min_own_rows:
        # Never lower than the pool's: a quiet week at home is no reason to flag what is ordinary elsewhere.
        return max(threshold_for(scores[own], params.target_fpr), pooled), params.own_network
    return pooled, "all sources"


def curves(scores: Array, attack: Array) -> list[CurvePoint]:
    """Recall and precision as the false-positive rate rises, densest where it is low."""
    benign, attacks = np.sort(scores[~attack])[::-1], scores[attack]
    ranks = np.unique(np.geomspace(1, len(benign), 60).astype(int)) - 1
    points = []
    for threshold in np.unique(benign[ranks])[::-1]:
        caught, wrong = int((attacks > threshold).sum()), int((benign > threshold).sum())
        precision = caught / (caught + wrong) if caught else 1.0
        points.append(CurvePoint(wrong / len(benign), caught / len(attacks), precision))
    return points
