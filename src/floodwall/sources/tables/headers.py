"""The header of delimited text: finding it under any title, and knowing it when it comes again."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import IO

from floodwall.records.schema import COLUMNS, column_named
from floodwall.support.errors import InputError

SEPARATORS = ",;\t|"
MAX_HEADER_BYTES = 1 << 16
HEADER_WITHIN = 30  # lines
KNOWN_HEADINGS = 5  # make a line a header


@dataclass(frozen=True)
class Header:
    headings: tuple[str, ...]
    separator: str

    @cached_property
    def least_cells(self) -> int:
        """A spreadsheet may leave unnamed columns at the end, which rows need not have."""
        return max(at for at, heading in enumerate(self.headings) if heading.strip()) + 1

    def fits(self, cells: Sequence[str]) -> bool:
        return len(cells) >= self.least_cells and not any(map(str.strip, cells[len(self.headings) :]))


def cells_of(line: str, separator: str) -> list[str]:
    """One line by itself, whatever quotes it leaves open."""
    return next(csv.reader([line.rstrip("\r\n").replace("\r", " ")], delimiter=separator), [])


def as_header(line: str) -> Header | None:
    for separator in SEPARATORS:
        cells = cells_of(line[:MAX_HEADER_BYTES].lstrip("\ufeff"), separator)
        if sum(column_named(cell) in COLUMNS for cell in cells) >= KNOWN_HEADINGS:
            return Header(tuple(cells), separator)
    return None


def find_header(stream: IO[bytes], name: str) -> Header:
    """Read up to the end of the header. If there is none, the first line stands in, so that an error can quote it."""
    first = ""
    for _ in range(HEADER_WITHIN):
        raw = stream.readline(MAX_HEADER_BYTES)
        line = raw.decode("utf-8-sig", "replace").strip("\r\n")
        if "\0" in line or "\r" in line:
            raise InputError(
                f"{name} is not Parquet, Arrow or UTF-8 text with one kind of line end. Save it as CSV UTF-8."
            )
        if header := as_header(line):
            if len(raw) == MAX_HEADER_BYTES:
                raise InputError(f"{name} has lost its line ends. With curl, send it by --data-binary, not -d.")
            return header
        first = first or line
    if not first:
        raise InputError(f"{name} is empty. Give a CICFlowMeter file with a header and rows.")
    separator = max(SEPARATORS, key=first.count)
    return Header(tuple(cells_of(first, separator)), separator)
