"""From a table in any dialect to checked, normalised records."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from floodwall.errors import InputError
from floodwall.traffic.containers import read_tables
from floodwall.traffic.delimited import Choose, Table
from floodwall.traffic.dialects import PYTHON_METER, Dialect, dialect_of, holds_frames
from floodwall.traffic.identities import Faults, out_of_bounds
from floodwall.traffic.normalise import normalise
from floodwall.traffic.schema import COLUMNS, CONTEXT, CORE, TCP, TIMES, Array, Columns, column_named

_WHOLE_NUMBERS = ("duration", "fwd_packets", "bwd_packets", "fwd_bytes", "bwd_bytes", "fwd_window")


@dataclass(frozen=True)
class Batch:
    """Consecutive records of one file. Where `reason` is not null, the row's columns mean nothing."""

    name: str
    dialect: Dialect
    columns: Columns
    context: pl.DataFrame  # addresses, ports, protocol, time and label, where the input has them
    reason: pl.Series

    def __len__(self) -> int:
        return len(self.reason)

    @property
    def usable(self) -> Array:
        return self.reason.is_null().to_numpy()


def columns_of(frame: pl.DataFrame) -> Columns:
    """A frame's feature columns, as arrays."""
    return {name: frame[name].to_numpy() for name in frame.columns if name in COLUMNS and name not in CONTEXT}


def chooser(name: str, extra: Sequence[str] = (), context: Sequence[str] = CONTEXT) -> Choose:
    """Find the core, the `extra` columns and any `context` among a file's headings."""

    def choose(headings: tuple[str, ...]) -> dict[str, int]:
        found: dict[str, int] = {}
        for at, heading in enumerate(headings):
            if column := column_named(heading):
                found.setdefault(column, at)
        if missing := [COLUMNS[column].title for column in (*CORE, *extra) if column not in found]:
            more = f" (and {len(missing) - 3} more)" if len(missing) > 3 else ""
            quoted = ", ".join(f'"{title}"' for title in missing[:3])
            start = ", ".join(heading.strip()[:30] for heading in headings[:3])
            raise InputError(
                f"{name} has no {quoted} column{more}, which the detector needs. "
                f"It has {len(headings)} columns, starting with {start}. Is it a CICFlowMeter file?"
            )
        rate = ["flow_packets_per_s"] if dialect_of(headings).meter == "python" else []
        return {column: found[column] for column in (*CORE, *extra, *context, *rate) if column in found}

    return choose


def _refuse_grouped_digits(table: Table, values: pl.Series) -> None:
    marks = ",." if table.separator == ";" else ","
    grouped = values.filter(values.str.contains(rf"^\d{{1,3}}([{marks}]\d{{3}})+") & ~values.str.contains(r"^\d+.0+$"))
    if len(grouped := grouped.filter(~grouped.str.contains(r"^\d+.\d{4}"))):
        raise InputError(
            f'{table.name} has "{grouped[0]}" under "{COLUMNS[values.name].title}", which could be a fraction or '
            "a number with thousands separators. Save it without the separators."
        )


def _numbers(table: Table, name: str) -> Array:
    values = table.frame[name]
    if values.dtype.is_nested() or values.dtype.is_temporal() or values.dtype in (pl.Boolean, pl.Object):
        raise InputError(f'{table.name} holds {values.dtype} under "{COLUMNS[name].title}". It must hold numbers.')
    if not values.dtype.is_numeric():
        values = values.cast(pl.String).str.strip_chars()
        if name in _WHOLE_NUMBERS:
            _refuse_grouped_digits(table, values)
        values = values.str.replace(",", ".", literal=True)
    return values.cast(pl.Float64, strict=False).to_numpy()


def _context(table: Table) -> pl.DataFrame:
    parts = []
    for name in CONTEXT:
        if name in table.frame.columns and not (values := table.frame[name]).dtype.is_nested():
            if COLUMNS[name].unit == "text":
                parts.append(values if values.dtype == pl.Datetime else values.cast(pl.String).str.strip_chars())
            else:
                parts.append(pl.Series(name, _numbers(table, name)).cast(pl.Int32, strict=False))
    return pl.DataFrame(parts)


def _in_microseconds(table: Table, raw: Columns) -> Columns:
    """Some Python meters write seconds. Their packet rate is always a second's worth, which tells."""
    if "flow_packets_per_s" not in table.frame.columns:
        return raw
    units = raw["duration"] * _numbers(table, "flow_packets_per_s") / (raw["fwd_packets"] + raw["bwd_packets"])
    if (units > 0).any() and np.median(units[units > 0]) < 1000:
        return raw | {name: raw[name] * 1e6 for name in TIMES}
    return raw


def with_faults(reason: pl.Series, faults: Faults) -> pl.Series:
    """Give each row that has no reason yet the first that applies."""
    for text, rows in faults:
        if rows.any():
            reason = reason.clone().scatter(np.flatnonzero(rows & reason.is_null().to_numpy()), text)
    return reason


@np.errstate(all="ignore")  # broken rows hold infinities until they are marked
def to_batch(table: Table, extra: Sequence[str] = ()) -> Batch:
    raw = {name: _numbers(table, name) for name in CORE}
    # Zero-duration rows have infinite rates, and are no less real for it.
    raw |= {name: np.nan_to_num(_numbers(table, name), posinf=0, neginf=0) for name in extra}
    context = _context(table)
    if "protocol" in context.columns:  # later meters write a missing window as 0
        raw["fwd_window"] = np.where((context["protocol"] != TCP).fill_null(False).to_numpy(), -1, raw["fwd_window"])

    dialect = PYTHON_METER if holds_frames(table.headings, raw) else dialect_of(table.headings)
    if dialect.meter == "python":
        raw = _in_microseconds(table, raw)
    reason = table.frame.get_column("reason", default=pl.Series("reason", dtype=pl.String).clear(table.frame.height))
    return Batch(table.name, dialect, normalise(raw), context, with_faults(reason, out_of_bounds(raw)))


def read_records(path: Path, extra: Sequence[str] = (), context: Sequence[str] = CONTEXT) -> Iterator[Batch]:
    """Stream one record for each row of a file, broken rows included."""
    rows = 0
    with path.open("rb") as stream:
        for table in read_tables(stream, str(path), chooser(str(path), extra, context)):
            if table.frame.height:
                rows += table.frame.height
                yield to_batch(table, extra)
    if not rows:
        raise InputError(f"{path} has a header but no rows. Give a file with records in it.")
