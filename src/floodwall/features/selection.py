"""Ranking features on the training split."""

import numpy as np

from floodwall.features.transforms import signed_log
from floodwall.traffic.schema import Array, Columns


def anova_f(values: Array, attack: Array) -> float:
    """One-way ANOVA's F for two classes; 0 for a constant."""
    groups = [values[attack].astype(np.float64), values[~attack].astype(np.float64)]
    between = sum(len(group) * (group.mean() - values.mean(dtype=np.float64)) ** 2 for group in groups)
    within = sum(len(group) * group.var() for group in groups) / max(len(values) - 2, 1)
    return float(between / max(within, 1e-12)) if np.ptp(values) else 0.0


def rank_by_anova(columns: Columns, attack: Array) -> dict[str, float]:
    """Each column's F, highest first. On a log scale, since a few huge flows would decide it otherwise."""
    scores = {name: anova_f(signed_log(values), attack) for name, values in columns.items()}
    return dict(sorted(scores.items(), key=lambda item: -item[1]))
