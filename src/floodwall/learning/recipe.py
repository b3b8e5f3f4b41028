"""From a training split to a hardened detector. The stages run these steps one by one; controls run them again."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from floodwall.learning.datasets.applications import can_go_with, for_training
from floodwall.learning.datasets.labelled import Labelled
from floodwall.learning.detectors.shared import contract
from floodwall.learning.evasion.hybrid import harden
from floodwall.learning.evasion.search import Score
from floodwall.learning.evasion.swaps import swappable
from floodwall.learning.features.selection import choose_features
from floodwall.learning.synthesis.mixing import half_synthetic
from floodwall.records.schema import Columns
from floodwall.workspace.params import Params

# The model that evasions are mined against: near enough to the real ones, and quick to fit and query.
QUICK_MODEL = {"trees": 60, "learning_rate": 0.3}


def hybrid_set(
    train: Labelled,
    attacks: Columns,
    benign: Columns | None,
    features: Sequence[str],
    params: Params,
    quick_model: Mapping[str, Any] = QUICK_MODEL,
) -> pl.DataFrame:
    """`attacks` and `benign` are generated rows."""

    def fit_quickly(rows: pl.DataFrame) -> Score:
        return contract.train("boosted", quick_model, rows, features, params.seed).score

    base = half_synthetic(train, attacks, benign, params.seed) if benign else train
    varied = for_training(params.hybrid.applications, params.seed) if can_go_with(train) else None
    return harden(base, attacks, swappable(features), params.hybrid, fit_quickly, params.seed, varied)


def fit_whole(train: Labelled, params: Params, name: str, settings: Mapping[str, Any]) -> contract.Detector:
    """Every step that learns from data, on `train` alone."""
    from floodwall.learning.synthesis.generate import synthesise  # torch takes seconds to load, and only this needs it

    features = choose_features(train.columns, train.attack, params.select, params.seed)
    attacks = synthesise(train.attacks, params.generate.rows, params.generate, params.seed)
    benign = (
        synthesise(train.benign, params.generate.rows, params.generate, params.seed)
        if params.generate.half_synthetic
        else None
    )
    return contract.train(name, settings, hybrid_set(train, attacks, benign, features, params), features, params.seed)
