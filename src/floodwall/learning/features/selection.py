"""Choosing features on the training split."""

import numpy as np

from floodwall.records.columns import matrix, signed_log
from floodwall.records.schema import Array, Columns
from floodwall.support.errors import InputError
from floodwall.workspace.params import SelectParams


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


def _above_mean_importance(columns: Columns, attack: Array, seed: int) -> list[str]:
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(
        criterion="entropy", max_samples=min(len(attack), 100_000), n_jobs=-1, random_state=seed
    )
    importance = forest.fit(matrix(columns, list(columns)), attack).feature_importances_
    return [name for name, value in zip(columns, importance, strict=True) if value >= importance.mean()]


def choose_features(columns: Columns, attack: Array, params: SelectParams, seed: int) -> list[str]:
    """However they are chosen, they come in order of F, since Adv-5 and Adv-9 swap the first few."""
    ranking = list(rank_by_anova(columns, attack))
    if params.method == "anova":
        return ranking[: params.k]
    chosen = params.columns if params.method == "list" else _above_mean_importance(columns, attack, seed)
    if absent := [name for name in chosen if name not in columns]:
        raise InputError(f"params.yaml: select.columns has {', '.join(absent)}. Add that to data.extra_columns too.")
    return [name for name in ranking if name in chosen]
