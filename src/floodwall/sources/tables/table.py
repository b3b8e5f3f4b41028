"""Rows as a file or a request gave them: under schema names, but not yet checked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from floodwall.records.schema import COLUMNS, Array
from floodwall.support.errors import InputError

Choose = Callable[[tuple[str, ...]], dict[str, int]]  # from headings to the position of each wanted column

BATCH_ROWS = 200_000
IRREGULAR_ROWS = 10_000  # in a table that is read cell by cell, since Python's objects take far more room
MAX_CELL_CHARACTERS = 100  # are read; no number, address, time or label has more

_SPACED = r"^\d{1,3}([\s']\d{3})+($|[.,])"  # 1 234 and 1'234 can mean only one thing
_WHOLE_NUMBERS = ("duration", "fwd_packets", "bwd_packets", "fwd_bytes", "bwd_bytes", "fwd_window")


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

    def __len__(self) -> int:
        return len(self.columns["duration"])

    def numbers(self, name: str) -> Array:
        """A column as floats, NaN where a cell holds no number."""
        values = self.columns[name]
        if isinstance(values, np.ndarray):
            return values
        dtype = values.dtype
        if dtype.is_nested() or dtype.is_temporal() or dtype in (pl.Boolean, pl.Object):
            raise InputError(f'{self.name} holds {dtype} under "{COLUMNS[name].title}". It must hold numbers.')
        if not dtype.is_numeric():
            values = self.text(name)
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
            return values.cast(pl.String).str.head(MAX_CELL_CHARACTERS).str.strip_chars()
        except pl.exceptions.PolarsError:
            title = COLUMNS[name].title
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
                f'{self.name} has "{values.filter(grouped)[0]}" under "{COLUMNS[name].title}", which could be a '
                "fraction or a number with thousands separators. Save it without the separators."
            )
        return values.set(grouped, None)
