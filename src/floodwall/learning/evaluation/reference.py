"""The held-out records that a champion carries, to tell later whether traffic has moved."""

import polars as pl

from floodwall.learning.datasets.labelled import Labelled
from floodwall.runtime.model import Model

ROWS_A_CLASS = 10_000


def reference_sample(validation: Labelled, model: Model) -> pl.DataFrame:
    """Features, score, class, source and count of the lowest keys of each class, which are a fair sample."""
    sample = Labelled(validation.frame.filter(pl.col("key").rank().over("attack") <= ROWS_A_CLASS))
    return sample.frame.drop("key", "family").with_columns(score=model.score(sample.columns))
