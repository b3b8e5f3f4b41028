"""A batch as `floodwall meter` writes it, which reads back as the same records."""

import polars as pl

from floodwall.records.addresses import address_texts
from floodwall.records.flows import UNKNOWN
from floodwall.records.schema import SIDES
from floodwall.sources.tables.reader import Batch
from floodwall.sources.tables.times import Clock
from floodwall.support.errors import InputError


def as_written(batch: Batch, clock: Clock) -> pl.DataFrame:
    """Its usable rows."""
    if (flows := batch.table.flows) is None:
        batch.require(("src_ip", "dst_ip", "time"), "meter")
        if batch.dialect.meter != "java":
            raise InputError(f"{batch.name} is from the Python meter. Give the capture that it was made from.")
        times = clock.microseconds(batch.context["time"], batch.name).cast(pl.Datetime("us", "UTC"))
        return batch.context.with_columns(time=times, **batch.columns).filter(batch.usable)
    columns = {"duration": pl.Series(flows.end - flows.start)}
    for at, side in enumerate(SIDES):
        columns[f"{side}_packets"], columns[f"{side}_bytes"] = (
            pl.Series(flows.packets[:, at]),
            pl.Series(flows.size[:, at]),
        )
        columns[f"{side}_flags"] = pl.Series(flows.flags[:, at]).replace(UNKNOWN, None)
    columns["icmp_type"] = pl.Series(flows.icmp_type).replace(UNKNOWN, None)
    exporters = address_texts(flows.exporter_hi, flows.exporter_lo).replace("::", None)
    frame = batch.context.with_columns(**columns, sampling_rate=flows.sampling, exporter=exporters)
    return frame.filter(batch.table.is_whole & flows.has_traffic & flows.has_destination)
