"""Records, logs and exports as `floodwall meter` writes them, which reads back as the same records."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from floodwall.records.addresses import address_texts
from floodwall.records.flows import UNKNOWN
from floodwall.records.schema import SIDES, Array, Columns
from floodwall.sources.exports.decoder import Decoder
from floodwall.sources.exports.files import flows_in_captures
from floodwall.sources.magic import is_capture
from floodwall.sources.packets.metering import Packets
from floodwall.sources.readers import Readers
from floodwall.sources.streams import name_of
from floodwall.sources.tables.reader import Batch, read_records, to_batch
from floodwall.sources.tables.table import Table
from floodwall.sources.tables.times import ASK_FOR_DATES, Clock, DateOrder
from floodwall.support.errors import InputError
from floodwall.support.output import FrameWriter
from floodwall.support.progress import track


@dataclass(frozen=True)
class Rewritten:
    """A batch that may still lack its context, for which it keeps all of its rows."""

    name: str
    meter: str
    records: pl.DataFrame
    is_kept: Array
    left_out: dict[str, int]  # rows, by reason
    context: Columns | None

    def __len__(self) -> int:
        return self.records.height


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


def _rewritten(batches: Iterable[Batch], dates: DateOrder | None) -> Iterator[Rewritten]:
    clocks = dict[str, Clock]()  # a zip holds several files
    for batch in batches:
        records, is_kept = _as_written(batch, clocks.setdefault(batch.name, Clock(dates, ASK_FOR_DATES)))
        left_out = dict(batch.reason.filter(~is_kept).value_counts().rows())
        yield Rewritten(batch.name, batch.dialect.meter, records, is_kept, left_out, batch.context)


def _from_table(dates: DateOrder | None, path: Path, name: str) -> Iterator[Rewritten]:
    return _rewritten(read_records(path, name=name), dates)


def rewritten(paths: Sequence[Path], dates: DateOrder | None, readers: Readers) -> Iterator[Rewritten]:
    if exports := [path for path in paths if is_capture(path)]:
        captures, name = Packets(exports, inside_mirrors=False, readers=readers), name_of(exports[0])
        decoded = flows_in_captures(captures, Decoder(), name)
        yield from _rewritten((to_batch(Table(name, (), {}, flows=flows)) for flows in decoded), dates)
        captures.require_undamaged()
    for batches in readers.streams(partial(_from_table, dates), [path for path in paths if path not in exports]):
        yield from batches


def write_records(batches: Iterable[Rewritten], writer: FrameWriter) -> Counter[str]:
    """Return how many rows were left out, by reason."""
    left_out, meters = Counter[str](), set()
    for batch in track(batches, "Reading", "batch"):
        meters.add(batch.meter)
        if len(meters) > 1:
            raise InputError(f"{batch.name} has other columns than the files before it. Give one kind at a time.")
        writer.write(batch.records.with_columns(**(batch.context or {})).fill_nan(None).filter(batch.is_kept))
        left_out.update(batch.left_out)
    if not writer.rows:
        raise InputError("No row is whole and has addresses and traffic. `floodwall inspect` names the faults.")
    return left_out
