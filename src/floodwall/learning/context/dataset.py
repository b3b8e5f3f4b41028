"""The three splits of records with context."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from floodwall.learning.context.scenes import laid_over, simulated
from floodwall.learning.datasets.labelled import SPLITS, Labelled
from floodwall.records.columns import columns_of
from floodwall.records.hashing import content_key
from floodwall.records.labels import BENIGN
from floodwall.records.schema import Array
from floodwall.records.vectors import Kind
from floodwall.simulation.scenarios import LOW


def _real(rows: pl.DataFrame, split: str) -> pl.DataFrame:
    """A labelled attack counts only where its context shows a flood, and not one of real connections."""
    is_loud = pl.max_horizontal("context_packets", "context_prefix_packets") >= LOW[0]
    rows = rows.filter(split=split).drop("split").with_columns(attack=pl.col("family") != BENIGN)
    return rows.filter(~pl.col("attack") | (is_loud & (pl.col("context_kind") != Kind.ESTABLISHED)))


def splits_of(real: pl.DataFrame, recordings: Mapping[str, Array], draws: int, seed: int) -> dict[str, Labelled]:
    """Each record counts once for each time that it came, since in a flood or a quiet second many are alike."""
    splits = {}
    for number, name in enumerate(SPLITS):
        rng, is_training = np.random.default_rng([seed, 5, number]), name == "train"
        made = simulated(draws if is_training else max(draws // 2, 1), is_training, rng)
        rows = pl.concat([made, *laid_over(recordings, name, rng), _real(real, name)], how="diagonal")
        splits[name] = Labelled(rows.with_columns(key=content_key(columns_of(rows)), count=pl.lit(1, pl.Int64)))
    return splits
