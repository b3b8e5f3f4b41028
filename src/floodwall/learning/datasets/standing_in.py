"""Simulated records for data that has no attacks, so that records without context can still be scored."""

import polars as pl

from floodwall.records.columns import columns_of
from floodwall.records.flows import Flows
from floodwall.records.hashing import content_key
from floodwall.records.labels import BENIGN
from floodwall.records.schema import Array, Columns, is_complete
from floodwall.sources.tables.reader import to_batch
from floodwall.sources.tables.table import Table
from floodwall.workspace.params import Params

SOURCE = "simulated"


def _exported(packets: Array) -> Columns:
    from floodwall.learning.incidents.views import as_exported

    return to_batch(Table(SOURCE, (), {}, flows=Flows.from_rows(as_exported(packets)))).columns


def with_simulated_records(real: pl.DataFrame, in_context: set[str], params: Params) -> pl.DataFrame:
    """The demo's ordinary records come too, or "simulated" would be the easiest thing for a model to learn.

    The sources `in_context` are left out. They would teach this model little, and could make it fail the run.
    """
    from floodwall.simulation.demo import demo_packets, demo_records  # Numba takes a second to load

    real = real.filter(~pl.col("source").is_in(in_context))
    size, names = (params.simulate.conversations, params.simulate.attacks, params.seed), list(columns_of(real))
    if is_complete(names):
        made = demo_records(*size)
    else:
        parts = (
            pl.DataFrame(_exported(packets)).with_columns(label=pl.lit(label)) for label, packets in demo_packets(*size)
        )
        made = pl.concat(parts, how="diagonal").fill_null(0)
    made = made.select(*names, family="label", source=pl.lit(SOURCE), attack=pl.col("label") != BENIGN, held_out=False)
    made = made.with_columns(key=content_key(columns_of(made))).with_columns(count=pl.len().over("key").cast(pl.Int64))
    # A record that was seen in both classes, or in real traffic, is no simulated attack.
    made = made.filter(pl.col("attack").n_unique().over("key") == 1, ~pl.col("key").is_in(real["key"].implode()))
    return pl.concat([real, made.unique("key", keep="first", maintain_order=True).select(real.columns)]).sort("key")
