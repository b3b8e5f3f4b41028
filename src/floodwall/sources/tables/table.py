"""Rows as a file or a request gave them: under schema names, but not yet checked."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from floodwall.records.flows import Flows
from floodwall.records.identities import Faults
from floodwall.records.schema import COLUMNS, Array, title_of
from floodwall.sources.exports.health import Health
from floodwall.support.errors import InputError

Choose = Callable[[tuple[str, ...]], dict[str, int]]  # from headings to the position of each wanted column

BATCH_ROWS = 200_000
IRREGULAR_ROWS = 10_000  # in a table that is read cell by cell, since Python's objects take far more room
MAX_CELL_CHARACTERS = 100  # are read; no number, address, time or label has more

_SPACED = r"^\d{1,3}([\s']\d{3})+($|[.,])"  # 1 234 and 1'234 can mean only one thing
_WHOLE_NUMBERS = ("duration", "fwd_packets", "bwd_packets", "fwd_bytes", "bwd_bytes", "fwd_window")


def holds_numbers(name: str) -> bool:
    """A log's columns have names that the schema lacks, and are read as text."""
    return name in COLUMNS and COLUMNS[name].unit != "text"


def with_faults(reason: pl.Series, faults: Faults) -> pl.Series:
    """Give each row that has no reason yet the first that applies."""
    for text, rows in faults:
        if rows.any():
            reason = reason.clone().scatter(np.flatnonzero(rows & reason.is_null().to_numpy()), text)
    return reason


class Span(NamedTuple):
    """Part of a file: bytes of text, or rows of Parquet."""

    start: int
    end: int | None  # None is the file's end


class UnevenSpanError(InputError):
    """The text after this span cannot be read without it."""


@dataclass(frozen=True)
class Table:
    name: str
    headings: tuple[str, ...]
    columns: Mapping[str, pl.Series | Array]  # a `reason` column marks rows already known to be broken
    separator: str = ","
    flows: Flows | None = None  # of an export or a log, whose `columns` then have only a label and a reason
    health: Health | None = None  # of an export, so far

    def __len__(self) -> int:
        return len(self.flows if self.flows is not None else next(iter(self.columns.values())))

    @property
    def is_whole(self) -> Array:
        """For each row, whether reading it has found no fault."""
        return (
            pl.Series(self.columns["reason"]).is_null().to_numpy()
            if "reason" in self.columns
            else np.ones(len(self), bool)
        )

    def numbers(self, name: str) -> Array:
        """A column as floats, NaN where a cell holds no number."""
        values = self.columns[name]
        if isinstance(values, np.ndarray):
            return values
        dtype = values.dtype
        if dtype.is_nested() or dtype.is_temporal() or dtype in (pl.Boolean, pl.Object):
            raise InputError(f'{self.name} holds {dtype} under "{title_of(name)}". It must hold numbers.')
        if not dtype.is_numeric():
            if dtype == pl.String and self.separator != ";":  # most text needs none of the cleaning below
                with suppress(pl.exceptions.InvalidOperationError):
                    return values.cast(pl.Float64).to_numpy()
            values = self.text(name)
            plain = values.cast(pl.Float64, strict=False)
            if self.separator != ";" and plain.null_count() == values.null_count():
                return plain.to_numpy()
            if (spaced := values.str.contains(_SPACED).fill_null(False)).any():
                values = values.str.replace_all(r"[\s']", "").zip_with(spaced, values)
            if name in _WHOLE_NUMBERS:
                values = self._without_grouped_digits(name, values)
            values = values.str.replace(",", ".", literal=True)
        return (values if dtype == pl.Float32 else values.cast(pl.Float64, strict=False)).to_numpy()

    def text(self, name: str) -> pl.Series:
        values = pl.Series(name, self.columns[name])
        if values.dtype == pl.Datetime:
            return values
        try:
            # Cut before anything copies it: Parquet and Arrow store a long value once, however many rows have it.
            if values.dtype in (pl.Categorical, pl.Enum):
                values = values.cat.slice(0, MAX_CELL_CHARACTERS)
            values = values.cast(pl.String)
            is_too_long = (values.str.len_bytes() > MAX_CELL_CHARACTERS).any()  # far quicker than to cut
            return (values.str.head(MAX_CELL_CHARACTERS) if is_too_long else values).str.strip_chars()
        except pl.exceptions.PolarsError:
            title = title_of(name)
            raise InputError(
                f'{self.name} holds {values.dtype} under "{title}", which cannot be read as text.'
            ) from None

    def _without_grouped_digits(self, name: str, values: pl.Series) -> pl.Series:
        """The odd cell like 1,234 is unreadable, and many of them make the file so."""
        marks = ",." if self.separator == ";" else ","
        grouped = values.str.contains(rf"^[1-9]\d{{0,2}}([{marks}]\d{{3}})+($|[.,])").fill_null(False)
        if not grouped.any() or values.str.contains(r"^(-?\d+[.,]000)?$").all():  # all written with three decimals
            return values
        if grouped.sum() > max(len(values) / 100, 1):
            raise InputError(
                f'{self.name} has "{values.filter(grouped)[0]}" under "{title_of(name)}", which could be a '
                "fraction or a number with thousands separators. Save it without the separators."
            )
        return values.set(grouped, None)
