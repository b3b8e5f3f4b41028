"""The held-out records that a champion carries, to tell later whether traffic has moved."""

import numpy as np
import polars as pl

from floodwall.learning.datasets.labelled import Labelled
from floodwall.records.columns import matrix, signed_log
from floodwall.runtime.model import Model

ROWS_A_CLASS = 10_000


def reference_sample(validation: Labelled, model: Model) -> pl.DataFrame:
    """Features, score, class, source and count of the lowest keys of each class, which are a fair sample."""
    sample = Labelled(validation.frame.filter(pl.col("key").rank().over("attack") <= ROWS_A_CLASS))
    return sample.frame.drop("key", "family").with_columns(score=model.score(sample.columns))


def usual_record(validation: Labelled, model: Model, threshold: float) -> dict[str, float]:
    """The unflagged benign record that is nearest to the medians, which by themselves would be no possible record."""
    rows = matrix(validation.benign, model.features)[model.score(validation.benign) <= threshold]
    distances = np.abs(signed_log(rows) - np.median(signed_log(rows), axis=0)).sum(axis=1)
    return dict(zip(model.features, rows[distances.argmin()].tolist(), strict=True))
