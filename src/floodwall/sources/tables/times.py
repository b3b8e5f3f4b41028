"""The times in record files, from text to numbers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from floodwall.support.errors import InputError
from floodwall.support.progress import say

DateOrder = Literal["day-first", "month-first"]

ASK_FOR_DATES = "Say which with --dates day-first or --dates month-first."

_CLOCKS = ("%H:%M:%S%.f%#z", "%H:%M:%S%.f", "%I:%M:%S%.f %p", "%H:%M", "%I:%M %p")
_PLAIN = r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?$"
_NUMERIC_DATE = r"^(\d{1,2})-(\d{1,2})-\d{2,4} "
_METERS_OWN = r"^\d\d/\d\d/\d{4} \d\d:\d\d:\d\d( [AP]M)?$|^\d+\.\d+\.\d+ "  # CICFlowMeter's, and dotted: day first


@dataclass
class Clock:
    """Reads one file's times, remembering which way round its dates are. Times with no zone are UTC."""

    order: DateOrder | None = None
    remedy: str = ""

    def _date_formats(self, written: pl.Series, plain: pl.Series, name: str) -> list[str]:
        parts = plain.str.extract_groups(_NUMERIC_DATE).struct.unnest().cast(pl.Int32).drop_nulls()
        first, second = parts.get_columns()
        if parts.height and not self.order:
            if (second > 12).any():
                self.order = "month-first"
            elif (first > 12).any() or written.str.contains(_METERS_OWN).all():
                self.order = "day-first"
                if (first <= 12).all() and (first != second).any():
                    say(f"{name}: dates are read day first, as CICFlowMeter writes them. Otherwise: {self.remedy}")
            elif (first != second).any():
                raise InputError(
                    f'{name} has dates like "{written[0]}", which could be day or month first. {self.remedy}'
                )
        numeric = "%m-%d" if self.order == "month-first" else "%d-%m"
        # Two-digit years go first, since %Y would take 18 for the year 18.
        return [f"{numeric}-%y", f"{numeric}-%Y"] if parts.height else ["%Y-%m-%d", "%d-%b-%Y", "%d %b %Y", "%b %d, %Y"]

    def microseconds(self, written: pl.Series, name: str) -> pl.Series:
        """Each time since the epoch; null where there is none that can be read. `name` is the file's."""
        if written.dtype == pl.Datetime:
            return written.dt.epoch("us")
        if not (sample := written.drop_nulls().head(1000)).len():
            return written.cast(pl.Int64)
        number = written.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        if number.count() and 1e8 < (typical := float(np.median(number.drop_nulls().to_numpy()))) < 1e19:
            # Since the epoch, in seconds or in a thousandth, millionth or billionth of one.
            return (number * (1e6 / 1000 ** int(np.log10(typical / 1e8) // 3))).round().cast(pl.Int64, strict=False)

        if written.str.contains(_PLAIN).all():  # the rest takes five times as long
            moments = written.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
            if moments.count() == written.count():
                return moments.dt.epoch("us")
        plain = written.str.replace(r"^(\d+)[/.-](\w+)[/.-](\d+),?[T ]+", "$1-$2-$3 ").str.replace(" ?(UTC|Z)$", "")
        formats = [
            f"{date} {clock}" for date in self._date_formats(written.drop_nulls(), plain, name) for clock in _CLOCKS
        ]
        times = pl.Series(dtype=pl.Int64).clear(len(written))
        for layout in formats:
            if times.count() < written.count():
                times = times.fill_null(plain.str.to_datetime(layout, time_unit="us", strict=False).dt.epoch("us"))
        if times.count() < written.count() / 2:
            raise InputError(f'{name} has times like "{sample[0]}". Write them like 2018-12-01 13:30:30.741451.')
        return times
