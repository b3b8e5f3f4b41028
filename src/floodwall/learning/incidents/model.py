"""Fitting the incident model."""

import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier

from floodwall.detection.features import FEATURES
from floodwall.learning.detectors.shared.contract import Detector
from floodwall.learning.detectors.shared.trees import fitted_boosting
from floodwall.learning.incidents.cases import Cases

# More of these is never less of a flood, which carries the model beyond the rates that it has seen.
RISING = ("packets", "sustained", "over_packets", "over_bytes", "over_new", "over_requests", "hoarded", "starving")
ORDINARY_WEIGHT = 30  # one flagged row opens an incident, while a flood has many rows in which to be caught


def training_rows(played: Cases) -> pl.DataFrame:
    """A row with only a little of an attack in it teaches nothing."""
    share = pl.col("attack_share")
    return played.rows.filter((share == 0) | (share > 0.5)).select(*FEATURES, attack=share > 0)


def fit_incident_model(rows: pl.DataFrame, seed: int) -> Detector:
    model = HistGradientBoostingClassifier(
        max_iter=120,
        max_leaf_nodes=24,
        monotonic_cst=[int(name in RISING) for name in FEATURES],
        max_features=0.5,
        l2_regularization=1.0,
        class_weight={0: ORDINARY_WEIGHT, 1: 1},
        early_stopping=False,
        random_state=seed,
    )
    return Detector(FEATURES, fitted_boosting(model.fit(rows.select(FEATURES).to_numpy(), rows["attack"].cast(int))))
