"""Records, logs and exports as `floodwall meter` writes them, which reads back as the same records."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from floodwall.records.addresses import address_texts
from floodwall.records.flows import UNKNOWN
from floodwall.records.schema import SIDES, Array
from floodwall.sources.exports.decoder import Decoder
from floodwall.sources.exports.files import flows_in_captures
from floodwall.sources.magic import is_capture
from floodwall.sources.packets.metering import Packets
from floodwall.sources.streams import name_of
from floodwall.sources.tables.reader import Batch, read_records, to_batch
from floodwall.sources.tables.table import Table
from floodwall.sources.tables.times import ASK_FOR_DATES, Clock, DateOrder
from floodwall.support.errors import InputError
from floodwall.support.output import FrameWriter
from floodwall.support.progress import track


def _as_written(batch: Batch, clock: Clock) -> tuple[pl.DataFrame, Array]:
    """And which rows are worth writing."""
    if (flows := batch.table.flows) is None:
        batch.require(("src_ip", "dst_ip", "time"), "meter")
        if batch.dialect.meter != "java":
            raise InputError(f"{batch.name} is from the Python meter. Give the capture that it was made from.")
        times = clock.microseconds(batch.details["time"], batch.name).cast(pl.Datetime("us", "UTC"))
        return batch.details.with_columns(time=times, **batch.columns), batch.usable
    columns = {"duration": pl.Series(flows.end - flows.start)}
    for at, side in enumerate(SIDES):
        columns[f"{side}_packets"], columns[f"{side}_bytes"] = (
            pl.Series(flows.packets[:, at]),
            pl.Series(flows.size[:, at]),
        )
        columns[f"{side}_flags"] = pl.Series(flows.flags[:, at]).replace(UNKNOWN, None)
    columns["icmp_type"] = pl.Series(flows.icmp_type).replace(UNKNOWN, None)
    columns["public_dst_ip"] = address_texts(np.zeros(len(flows), np.uint64), flows.public_dst_lo).replace("::", None)
    columns |= {name: pl.Series(getattr(flows, name).astype(np.int8)) for name in ("is_total", "is_recount")}
    exporters = address_texts(flows.exporter_hi, flows.exporter_lo).replace("::", None)
    frame = batch.details.with_columns(**columns, sampling_rate=flows.sampling, exporter=exporters)
    return frame, batch.table.is_whole & flows.has_traffic & flows.has_destination


def batches_in(paths: Sequence[Path]) -> Iterator[Batch]:
    if exports := [path for path in paths if is_capture(path)]:
        captures, name = Packets(exports, inside_mirrors=False), name_of(exports[0])
        for flows in flows_in_captures(captures, Decoder(), name):
            yield to_batch(Table(name, (), {}, flows=flows))
        captures.require_undamaged()
    for path in (path for path in paths if path not in exports):
        yield from read_records(path)


def write_records(batches: Iterable[Batch], dates: DateOrder | None, writer: FrameWriter) -> Counter[str]:
    """Return how many rows were left out, by reason."""
    left_out, meters, clocks = Counter[str](), set(), dict[str, Clock]()
    for batch in track(batches, "Reading", "batch"):
        clock = clocks.setdefault(batch.name, Clock(dates, ASK_FOR_DATES))
        meters.add(batch.dialect.meter)
        if len(meters) > 1:
            raise InputError(f"{batch.name} has other columns than the files before it. Give one kind at a time.")
        records, is_kept = _as_written(batch, clock)
        writer.write(records.with_columns(**(batch.context or {})).fill_nan(None).filter(is_kept))
        left_out.update(dict(batch.reason.filter(~is_kept).value_counts().rows()))
    if not writer.rows:
        raise InputError("No row is whole and has addresses and traffic. `floodwall inspect` names the faults.")
    return left_out
