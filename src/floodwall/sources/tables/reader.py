"""From a table in any dialect to checked, normalised records."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import polars as pl

from floodwall.records.flows import UNKNOWN, Flows
from floodwall.records.identities import out_of_bounds
from floodwall.records.normalise import normalise
from floodwall.records.schema import COLUMNS, CONTEXT, CORE, DETAILS, SIDES, TCP, TIMES, Array, Columns, column_named
from floodwall.sources.streams import name_of, opened
from floodwall.sources.tables.containers import read_tables
from floodwall.sources.tables.dialects import PYTHON_METER, Dialect, could_be_python, dialect_of, holds_frames
from floodwall.sources.tables.log_flows import key_at, with_flows
from floodwall.sources.tables.logs import log_of, nearest_log
from floodwall.sources.tables.table import Choose, Span, Table, with_faults
from floodwall.support.errors import InputError
from floodwall.support.progress import say

NO_TRAFFIC, NO_ADDRESSES = "the row counts no traffic", "the row has no addresses"


@lru_cache(maxsize=8)
def _no_reasons(rows: int) -> pl.Series:
    """Shared, since making one takes as long as scoring a record."""
    return pl.Series("reason", dtype=pl.String).clear(rows)


@dataclass(frozen=True)
class Batch:
    """Consecutive records of one file. Where `reason` is not null, the row's columns mean nothing."""

    table: Table
    dialect: Dialect
    columns: Columns
    reason: pl.Series
    context: Columns | None = None  # NaN in the rows that have none

    @property
    def with_context(self) -> Columns:
        return self.columns | self.context if self.context else self.columns

    def __len__(self) -> int:
        return len(self.reason)

    @property
    def name(self) -> str:
        return self.table.name

    @cached_property
    def usable(self) -> Array:
        return self.reason.is_null().to_numpy() if self.reason.count() else np.ones(len(self), bool)

    @cached_property
    def details(self) -> pl.DataFrame:
        """Addresses, ports, protocol, time and label, where the input has them."""
        if (flows := self.table.flows) is not None:
            details = flows.details().select(pl.when(pl.Series(flows.has_destination)).then(pl.all()))
            return details.with_columns(self.table.text("label")) if "label" in self.table.columns else details
        return pl.DataFrame(
            [
                self.table.text(name)
                if COLUMNS[name].unit == "text"
                else pl.Series(name, self.table.numbers(name)).cast(pl.Int32, strict=False)
                for name in DETAILS
                if name in self.table.columns
            ]
        )

    def require(self, names: tuple[str, ...], purpose: str) -> None:
        if missing := [f'"{COLUMNS[name].title}"' for name in names if name not in self.details.columns]:
            raise InputError(f"{self.name} has no {', '.join(missing)} column, which {purpose} needs.")


def chooser(name: str, extra: Sequence[str] = (), details: Sequence[str] = DETAILS) -> Choose:
    """Find the core, the `extra` columns and any `details` among a file's headings."""

    @lru_cache(maxsize=16)
    def choose(headings: tuple[str, ...]) -> dict[str, int]:
        found: dict[str, int] = {}
        for at, heading in enumerate(headings):
            if column := column_named(heading):
                found.setdefault(column, at)
        context = {column: found[column] for column in CONTEXT if column in found}
        if context and (lacking := [column for column in CONTEXT if column not in context]):
            raise InputError(f'{name} has some context columns, but no "{lacking[0]}". Give all of them, or none.')
        if log := log_of(headings):
            return {key_at(at): at for places in log.positions(headings).values() for at in places} | context
        if missing := [COLUMNS[column].title for column in (*CORE, *extra) if column not in found]:
            if near := nearest_log(headings):
                raise InputError(f"{name} looks like a log of {near[0].name}, but has no {', '.join(near[1])} column.")
            more = f" (and {len(missing) - 3} more)" if len(missing) > 3 else ""
            quoted = ", ".join(f'"{title}"' for title in missing[:3])
            start = ", ".join(heading.strip()[:30] for heading in headings[:3])
            raise InputError(
                f"{name} has no {quoted} column{more}, which the detector needs. "
                f"It has {len(headings)} columns, starting with {start}. Is it a CICFlowMeter file, or a flow log?"
            )
        rate = ["flow_packets_per_s"] if dialect_of(headings).meter == "python" else []
        return {column: found[column] for column in (*CORE, *extra, *details, *rate) if column in found} | context

    return choose


def _in_microseconds(table: Table, raw: Columns) -> Columns:
    """Some Python meters write seconds. Their packet rate is always a second's worth, which tells."""
    if "flow_packets_per_s" not in table.columns:
        return raw
    units = raw["duration"] * table.numbers("flow_packets_per_s") / (raw["fwd_packets"] + raw["bwd_packets"])
    if (units > 0).any() and np.median(units[units > 0]) < 1000:
        return raw | {name: raw[name] * 1e6 for name in TIMES}
    return raw


def _export_columns(flows: Flows) -> Columns:
    """Flags are among them only if the source fills them in."""
    raw = {"duration": flows.end - flows.start, "ip_protocol": flows.protocol}
    sent_tcp = (flows.protocol == TCP)[:, None] & (flows.packets > 0)
    unknown = (sent_tcp & (flows.flags == UNKNOWN)).sum(axis=0)
    for at, side in enumerate(SIDES):
        raw |= {f"{side}_packets": flows.packets[:, at], f"{side}_bytes": flows.size[:, at]}
        if unknown[at] * 2 <= sent_tcp[:, at].sum():  # the odd flow has no flag set at all
            raw[f"{side}_flags"] = np.maximum(flows.flags[:, at], 0)
    return normalise(raw)


def _export_batch(table: Table, flows: Flows) -> Batch:
    columns = _export_columns(flows)
    reason = pl.Series("reason", table.columns["reason"]) if "reason" in table.columns else _no_reasons(len(table))
    faults = [(NO_TRAFFIC, ~flows.has_traffic), (NO_ADDRESSES, ~flows.has_destination), *out_of_bounds(columns)]
    return Batch(table, Dialect(", ".join(table.headings), (), "export"), columns, with_faults(reason, faults))


def _with_its_context(batch: Batch) -> Batch:
    """A row whose context cells are all empty has none, and is no less valid for that."""
    if CONTEXT[0] not in batch.table.columns:
        return batch
    context = {name: batch.table.numbers(name).astype(np.float32) for name in CONTEXT}
    has_some = ~np.isnan(list(context.values())).all(axis=0)
    faults = out_of_bounds({name: np.where(has_some, values, 0) for name, values in context.items()})
    return replace(batch, reason=with_faults(batch.reason, faults), context=context)


@np.errstate(all="ignore")  # broken rows hold infinities until they are marked
def to_batch(table: Table, extra: Sequence[str] = ()) -> Batch:
    return _with_its_context(_checked(with_flows(table), extra))


def _checked(table: Table, extra: Sequence[str]) -> Batch:
    if table.flows is not None:
        return _export_batch(table, table.flows)
    raw = {name: table.numbers(name) for name in CORE}
    # Zero-duration rows have infinite rates, and are no less real for it.
    raw |= {name: np.nan_to_num(table.numbers(name), posinf=0, neginf=0) for name in extra}
    reason = pl.Series("reason", table.columns["reason"]) if "reason" in table.columns else _no_reasons(len(table))
    if "protocol" in table.columns:
        protocol = table.numbers("protocol")
        reason = with_faults(reason, [("Protocol is above 255", protocol > 255)])  # as in a row of totals
        # Later meters write a missing window as 0.
        raw["fwd_window"] = np.where((protocol >= 0) & (protocol != TCP), -1, raw["fwd_window"])

    dialect = PYTHON_METER if could_be_python(table.headings) and holds_frames(raw) else dialect_of(table.headings)
    if dialect.meter == "python":
        raw = _in_microseconds(table, raw)
    return Batch(table, dialect, normalise(raw), with_faults(reason, out_of_bounds(raw)))


def rows_stand_alone(table: Table) -> bool:
    """Whether `to_batch` reads each row without regard to the others, as it cannot for text or the Python meter."""
    if table.flows is not None:
        return False
    numbers = (values for name, values in table.columns.items() if name != "label")
    return all(isinstance(values, np.ndarray) for values in numbers) and not could_be_python(table.headings)


def require_rows(rows: int, path: Path, name: str | None = None) -> None:
    if not rows:
        raise InputError(f"{name or name_of(path)} has no rows of flow records. Give a file with some in it.")


def read_batches(
    path: Path,
    extra: Sequence[str] = (),
    details: Sequence[str] = DETAILS,
    span: Span | None = None,
    is_quiet: bool = False,
    name: str | None = None,
) -> Iterator[Batch]:
    """Stream one record for each row of a file, or of a span of it, broken rows included. A batch may be empty."""
    name, health = name or name_of(path), None
    with opened(path) as stream:
        for table in read_tables(stream, name, chooser(name, extra, details), span):
            health = table.health
            if len(table) or health:
                yield to_batch(table, extra)
    if health and health.notes and not is_quiet:
        say(f"{name}: left out {'; '.join(health.notes)}.")


def read_records(
    path: Path,
    extra: Sequence[str] = (),
    details: Sequence[str] = DETAILS,
    span: Span | None = None,
    name: str | None = None,
) -> Iterator[Batch]:
    """As `read_batches`, where a file with no rows is an error."""
    rows = 0
    for batch in filter(len, read_batches(path, extra, details, span, name=name)):
        rows += len(batch)
        yield batch
    if not span:
        require_rows(rows, path, name)
