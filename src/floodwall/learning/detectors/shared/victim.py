"""Fitting the victim model."""

import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier

from floodwall.detection.evidence import FEATURES
from floodwall.learning.detectors.shared.contract import Detector
from floodwall.learning.detectors.shared.trees import fitted_boosting

# More of these is never less of a flood, which carries the model beyond the rates that it has seen.
RISING = ("flows", "packets", "bits", "share", "packet_share", "over_established", "record_flagged", "known_bad")


def fit_victim_model(rows: pl.DataFrame, seed: int) -> Detector:
    model = HistGradientBoostingClassifier(
        max_iter=150,
        max_leaf_nodes=24,
        monotonic_cst=[int(name in RISING) for name in FEATURES],
        max_features=0.5,
        l2_regularization=1.0,
        early_stopping=False,
        random_state=seed,
    )
    return Detector(FEATURES, fitted_boosting(model.fit(rows.select(FEATURES).to_numpy(), rows["attack"].cast(int))))
