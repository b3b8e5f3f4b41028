"""Streaming delimited text as people save it: any usual separator, titles, blank and broken lines.

Polars reads a chunk in which every line is one whole row. Any other chunk goes to the `csv` module, which reads on
past the chunk until its last row is whole. So the libraries alone decide where a quoted cell ends.
"""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

import numpy as np
import polars as pl

from floodwall.sources.streams import head
from floodwall.sources.tables.headers import Header, as_header, cells_of, find_header
from floodwall.sources.tables.table import IRREGULAR_ROWS, Choose, Span, Table, UnevenSpanError, holds_numbers
from floodwall.support.errors import InputError

CHUNK_BYTES = 16 << 20
MAX_ROW_BYTES = 1 << 20
COUNTED_BYTES = 1 << 18  # at a time, which fit the processor's cache

# Zeek's comments, and the summary that ends nfdump's output.
_REMARKS = re.compile(rb"(?m)^(\s*#(?!fields).*|Summary\s+flows,.*\n.*|No matching flows.*)\n?")

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_BYTES))


class _WithLineFeeds(io.RawIOBase):
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        read = self._stream.read(len(buffer)).replace(b"\r", b"\n")
        buffer[: len(read)] = read
        return len(read)


def _ends_lines_with_cr(stream: IO[bytes]) -> bool:
    """As Excel's "CSV (Macintosh)" does."""
    return b"\r" in head(stream).partition(b"\n")[0].rstrip(b"\r")


def line_starts(file: IO[bytes], name: str) -> list[int]:
    """Where lines begin, about a chunk apart, and then the file's end. Empty if it is not worth cutting."""
    if _ends_lines_with_cr(file) or (size := file.seek(0, io.SEEK_END)) < 2 * CHUNK_BYTES:
        return []
    file.seek(0)
    find_header(file, name)
    starts = [file.tell()]
    while file.seek(starts[-1] + CHUNK_BYTES) < size - CHUNK_BYTES // 2:
        _read_line(file, name)
        starts.append(file.tell())
    return sorted({*starts, size})


def _too_long(name: str) -> InputError:
    return InputError(f"{name} has a row longer than {MAX_ROW_BYTES:,} bytes. Is it a CSV file?")


def _read_line(stream: IO[bytes], name: str) -> bytes:
    if len(line := stream.readline(MAX_ROW_BYTES)) == MAX_ROW_BYTES:
        raise _too_long(name)
    return line


def _counts(chunk: bytes, characters: str) -> list[int]:
    """Of each. Several times quicker than bytes.count, and other threads may run meanwhile."""
    parts = np.array_split(np.frombuffer(chunk, np.uint8), len(chunk) // COUNTED_BYTES + 1)
    return np.sum([[np.count_nonzero(part == ord(one)) for one in characters] for part in parts], axis=0).tolist()


def _ends_within_quotes(chunk: bytes, separator: str) -> bool:
    last_line = chunk[chunk.rfind(b"\n", 0, -1) + 1 :].decode(errors="replace")
    try:
        next(csv.reader([last_line], delimiter=separator, strict=True), None)
    except csv.Error:
        return True
    return False


def _regular(chunk: bytes, header: Header, wanted: dict[str, int]) -> pl.DataFrame | None:
    """The fast way, or None unless every line is a whole row."""
    width, separator = len(header.headings), header.separator
    line_ends, separators = _counts(chunk, "\n" + separator)
    lines = line_ends + (not chunk.endswith(b"\n"))
    # Before parsing, since Polars would give each short line a whole row's room.
    if separators != lines * (width - 1) or _ends_within_quotes(chunk, separator):
        return None
    # Other separators come with other number formats, which the reader converts from text.
    numbers = {at for name, at in wanted.items() if holds_numbers(name) and separator == ","}
    schema = pl.Schema({str(at): pl.Float64() if at in numbers else pl.String() for at in range(width)})
    scan = pl.scan_csv(chunk, has_header=False, separator=separator, schema=schema, encoding="utf8-lossy")
    try:
        frame = scan.select(**{name: str(at) for name, at in wanted.items()}, last=str(width - 1)).collect()
    except pl.exceptions.PolarsError:
        return None
    if frame.height != lines or frame["last"].null_count() not in (0, lines):
        return None
    if header.log:
        has_a_header = header.telltale.encode() in chunk.lower()
    else:
        duration = frame["duration"]
        has_a_header = duration.has_nulls() or (
            duration.dtype == pl.String and duration.str.contains(r"^\s*[^\d\s+.-]").any()
        )
    return None if has_a_header else frame.drop("last")


class _Reader:
    """Holds the header in force, which a later one replaces: files are often joined end to end."""

    def __init__(self, stream: IO[bytes], name: str, choose: Choose) -> None:
        self._stream, self._name, self._choose = stream, name, choose
        self.header = find_header(stream, name)
        self._wanted = choose(self.header.headings)

    def _rows(self, chunk: bytes) -> Iterator[tuple[list[str], str]]:
        """Each row that begins in the chunk, as its cells and its first line."""
        rest = io.BytesIO(chunk)
        taken: list[str] = []  # the lines of the row being read

        def more_lines() -> Iterator[str]:
            size = 0
            while size < MAX_ROW_BYTES and (
                line := _read_line(rest, self._name) or _read_line(self._stream, self._name)
            ):
                size += len(line)
                taken.append(line.decode(errors="replace"))
                yield taken[-1]
            if size >= MAX_ROW_BYTES and not self.header.fits(cells_of(taken[-1], self.header.separator)):
                raise _too_long(self._name)

        while first := taken.pop() if taken else _read_line(rest, self._name).decode(errors="replace"):
            if '"' not in first:
                yield first.rstrip("\r\n").split(self.header.separator), first
                continue
            try:
                cells = next(csv.reader(chain([first], more_lines()), delimiter=self.header.separator, strict=True))
            except csv.Error:
                cells = []
            if cells and (not taken or self.header.fits(cells)):
                taken.clear()
                yield cells, first
                continue
            # A stray quote costs one row, and not those that follow it. The last line taken may begin a sound row.
            for line in (first, *taken[:-1]):
                yield cells_of(line, self.header.separator), line
            del taken[:-1]

    def _wanted_cells(self, cells: list[str]) -> list[str | None]:
        """And last, the reason why the row is broken."""
        if self.header.fits(cells):
            return [*(cells[at] for at in self._wanted.values()), None]
        fault = "cut off" if len(cells) < self.header.least_cells else "longer than the header"
        return [*[None] * len(self._wanted), f"the row is {fault}"]

    def _table(self, frame: pl.DataFrame) -> Table:
        return Table(self._name, self.header.headings, frame.to_dict(), self.header.separator)

    def _frame(self, rows: list[list[str | None]]) -> pl.DataFrame:
        return pl.DataFrame(rows, schema=dict.fromkeys([*self._wanted, "reason"], pl.String), orient="row")

    def tables(self, chunk: bytes) -> Iterator[Table]:
        if self.header.log and (b"#" in chunk or b"flows" in chunk):
            chunk = _REMARKS.sub(b"", chunk)
        if (frame := _regular(chunk, self.header, self._wanted)) is not None:
            yield self._table(frame)
            return
        rows: list[list[str | None]] = []
        for cells, line in self._rows(chunk):
            header = as_header(line) if self.header.telltale in line.lower() else None
            if len(rows) == IRREGULAR_ROWS or (header and header != self.header):
                yield self._table(self._frame(rows))
                rows = []
            if header:
                self.header, self._wanted = header, self._choose(header.headings)
            elif any(map(str.strip, cells)):
                rows.append(self._wanted_cells(cells))
        yield self._table(self._frame(rows))


def read_delimited(stream: IO[bytes], name: str, choose: Choose, span: Span | None = None) -> Iterator[Table]:
    if _ends_lines_with_cr(stream):
        stream = io.BufferedReader(_WithLineFeeds(stream))
    reader = _Reader(stream, name, choose)
    if span:
        stream.seek(span.start)
    if span and span.end:
        first_header = reader.header
        yield from reader.tables(stream.read(span.end - span.start))
        if stream.tell() != span.end or reader.header != first_header:
            raise UnevenSpanError(f"{name} cannot be read in pieces.")
        return
    while chunk := stream.read(CHUNK_BYTES):
        yield from reader.tables(chunk + _read_line(stream, name))
