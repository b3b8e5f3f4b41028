"""Setting a threshold, and what other thresholds would give."""

import math

import numpy as np

from floodwall.learning.datasets.labelled import Labelled
from floodwall.records.schema import Array
from floodwall.runtime.manifest import CurvePoint
from floodwall.workspace.params import ThresholdParams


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
