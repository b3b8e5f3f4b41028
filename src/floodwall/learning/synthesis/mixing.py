"""The balanced training set of Sukumar et al."""

import polars as pl

from floodwall.learning.datasets.labelled import Labelled
from floodwall.records.columns import size
from floodwall.records.labels import BENIGN
from floodwall.records.schema import Columns


def half_synthetic(train: Labelled, attacks: Columns, benign: Columns, seed: int) -> Labelled:
    """Four equal parts: real and generated rows of each class. The scarcest sets their size."""
    rows = min(size(train.attacks), size(train.benign), size(attacks), size(benign))
    real = train.frame.filter(pl.int_range(pl.len()).shuffle(seed).over("attack") < rows)
    generated = [
        pl.DataFrame(columns)
        .head(rows)
        .with_columns(attack=attack, family=pl.lit(family, pl.String), source=pl.lit("generated"))
        for columns, attack, family in ((attacks, True, None), (benign, False, BENIGN))
    ]
    return Labelled(pl.concat([real, *generated], how="diagonal"))
