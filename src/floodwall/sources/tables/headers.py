"""The header of delimited text: finding it under any title, and knowing it when it comes again."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import IO

from floodwall.records.schema import COLUMNS, column_named
from floodwall.sources.streams import head
from floodwall.sources.tables.logs import AWS_DEFAULT, Log, log_of, nearest_log
from floodwall.support.errors import InputError

SEPARATORS = ",;\t| "
_ZEEK_FIELDS = re.compile(r"^\s*#fields\s")
_AWS_ROW = re.compile(rb"(\xef\xbb\xbf)?\s*\d+ \S+ eni-\S+( \S+){11} *\r?(\n|$)")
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

    @cached_property
    def log(self) -> Log | None:
        return log_of(self.headings)

    @cached_property
    def telltale(self) -> str:
        """A word that this header has, however its columns are ordered, and that hardly any row does."""
        return (
            self.headings[self.log.positions(self.headings)["fwd_bytes"][0]].strip().lower() if self.log else "duration"
        )

    def fits(self, cells: Sequence[str]) -> bool:
        return len(cells) >= self.least_cells and not any(map(str.strip, cells[len(self.headings) :]))


def cells_of(line: str, separator: str) -> list[str]:
    """One line by itself, whatever quotes it leaves open."""
    return next(csv.reader([line.rstrip("\r\n").replace("\r", " ")], delimiter=separator), [])


def as_header(line: str) -> Header | None:
    for separator in SEPARATORS:
        cells = tuple(cells_of(_ZEEK_FIELDS.sub("", line[:MAX_HEADER_BYTES].lstrip("\ufeff")), separator))
        if len(cells) >= KNOWN_HEADINGS and (
            sum(column_named(cell) in COLUMNS for cell in cells) >= KNOWN_HEADINGS
            or log_of(cells)
            or nearest_log(cells)
        ):
            return Header(cells, separator)
    return None


def find_header(stream: IO[bytes], name: str) -> Header:
    """Read up to the end of the header. If there is none, the first line stands in, so that an error can quote it."""
    if _AWS_ROW.match(head(stream)):  # its default format needs none
        return Header(tuple(AWS_DEFAULT.split()), " ")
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
        raise InputError(f"{name} is empty. Give a file of flow records.")
    separator = max(SEPARATORS.strip(" "), key=first.count)
    return Header(tuple(cells_of(first, separator)), separator)
