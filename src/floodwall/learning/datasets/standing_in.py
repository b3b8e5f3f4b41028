"""Simulated records for data that has no attacks, so that records without context can still be scored."""

import polars as pl

from floodwall.records.columns import columns_of
from floodwall.records.hashing import content_key
from floodwall.records.labels import BENIGN
from floodwall.records.schema import CORE
from floodwall.runtime.manifest import SIMULATED_SOURCE
from floodwall.workspace.params import Params


def with_simulated_records(real: pl.DataFrame, params: Params) -> pl.DataFrame:
    """The demo's ordinary records come too, or "simulated" would be the easiest thing for a model to learn."""
    from floodwall.simulation.demo import demo_records  # Numba takes a second to load

    made = demo_records(params.simulate.conversations, params.simulate.attacks, params.seed)
    made = made.select(
        *CORE, family="label", source=pl.lit(SIMULATED_SOURCE), attack=pl.col("label") != BENIGN, held_out=False
    )
    made = made.with_columns(key=content_key(columns_of(made))).with_columns(count=pl.len().over("key").cast(pl.Int64))
    # A record that was seen in both classes, or in real traffic, is no simulated attack.
    made = made.filter(pl.col("attack").n_unique().over("key") == 1, ~pl.col("key").is_in(real["key"].implode()))
    made = made.unique("key", keep="first", maintain_order=True)
    return (pl.concat([real, made], how="diagonal") if real.height else made).sort("key")
