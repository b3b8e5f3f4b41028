"""Streaming delimited text as people save it: any usual separator, titles, blank and broken lines."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import IO, Any

import numpy as np
import polars as pl

from floodwall.errors import InputError
from floodwall.traffic.schema import COLUMNS, column_named
from floodwall.traffic.table import Choose, Span, Table

CHUNK_BYTES = 16 << 20
MAX_LINE_BYTES = 1 << 20
MAX_HEADER_BYTES = 1 << 16
HEADER_WITHIN = 30  # lines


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
    first = stream.readline(MAX_HEADER_BYTES)
    stream.seek(0)
    return b"\r" in first.rstrip(b"\r\n")


def _find_header(stream: IO[bytes], name: str) -> tuple[tuple[str, ...], str]:
    first: list[str] = []
    for _ in range(HEADER_WITHIN):
        line = (raw := stream.readline(MAX_HEADER_BYTES)).decode("utf-8-sig", "replace").strip("\r\n")
        if "\0" in line or "\r" in line:
            raise InputError(
                f"{name} is not Parquet, Arrow or UTF-8 text with one kind of line end. Save it as CSV UTF-8."
            )
        splits = {separator: next(csv.reader([line], delimiter=separator), []) for separator in ",;\t|"}
        for separator, cells in splits.items():
            if sum(column_named(cell) in COLUMNS for cell in cells) >= 5:
                if len(raw) == MAX_HEADER_BYTES:
                    raise InputError(f"{name} has lost its line ends. With curl, send it by --data-binary, not -d.")
                return tuple(cells), separator
        first = first or max(splits.values(), key=len)
    if not first:
        raise InputError(f"{name} is empty. Give a CICFlowMeter file with a header and rows.")
    return tuple(first), ","  # the caller names what is missing


def row_starts(stream: IO[bytes], name: str) -> list[int]:
    """Where rows begin, about a chunk apart, and then the file's end. Empty if no safe place is found."""
    if _ends_lines_with_cr(stream) or (size := stream.seek(0, io.SEEK_END)) < 2 * CHUNK_BYTES:
        return []
    stream.seek(0)
    headings, separator = _find_header(stream, name)
    starts = [stream.tell()]
    while stream.seek(starts[-1] + CHUNK_BYTES) < size - CHUNK_BYTES // 2:
        stream.readline(MAX_LINE_BYTES)
        start = stream.tell()
        for line in io.BytesIO(stream.read(1 << 16)):
            # A line that is a whole row by itself cannot be the rest of a quoted cell.
            if line.count(separator.encode()) >= len(headings) - 1 and line.count(b'"') % 2 == 0:
                break
            start += len(line)
        else:
            return []
        starts.append(start)
    return [*starts, size]


def _chunks(stream: IO[bytes], name: str, span: Span) -> Iterator[bytes]:
    if span:
        stream.seek(span[0])
        yield stream.read(span[1] - span[0])
        return
    while chunk := stream.read(CHUNK_BYTES):
        rest = stream.readline(MAX_LINE_BYTES)
        if len(rest) == MAX_LINE_BYTES:
            raise InputError(f"{name} has a line longer than {MAX_LINE_BYTES:,} bytes. Is it a CSV file?")
        chunk += rest
        if b'"' in chunk and chunk.count(b'"') % 2:  # the cut fell inside a quoted cell
            chunk += stream.readline(MAX_LINE_BYTES)
        yield chunk


def _parse_regular(chunk: bytes, width: int, separator: str, wanted: dict[str, int]) -> pl.DataFrame | None:
    """The fast way, or None unless every line is a whole row."""
    # Other separators come with other number formats, which the reader converts from text.
    numbers = {at for name, at in wanted.items() if COLUMNS[name].unit != "text" and separator == ","}
    schema = pl.Schema({str(at): pl.Float64() if at in numbers else pl.String() for at in range(width)})
    try:
        frame = pl.scan_csv(chunk, has_header=False, separator=separator, schema=schema, encoding="utf8-lossy").select(
            **{name: str(at) for name, at in wanted.items()}, last=str(width - 1)
        ).collect()  # fmt: skip
    except pl.exceptions.PolarsError:
        return None
    text = np.frombuffer(chunk, np.uint8)  # several times quicker than bytes.count, and other threads may run
    separators = sum(np.count_nonzero(text[at : at + 2**18] == ord(separator)) for at in range(0, len(text), 2**18))
    whole = bool(separators == frame.height * (width - 1))
    whole = whole and frame["last"].null_count() in (0, frame.height) and not frame["duration"].has_nulls()
    if frame["duration"].dtype == pl.String:  # a header among the rows
        whole = whole and not frame["duration"].str.contains("(?i)duration").any()
    return frame.drop("last") if whole else None


def _split_lines(text: str, separator: str) -> Iterable[list[str]]:
    """A stray quote must cost one row, and not swallow those that follow it."""
    with suppress(csv.Error):
        rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True))
        if '"' not in text or not any("\n" in cell and cell.count(separator) > 20 for row in rows for cell in row):
            return rows
    return (next(csv.reader([line[:100_000]], delimiter=separator), []) for line in text.splitlines())


def _parse_ragged(chunk: bytes, headings: Sequence[str], separator: str, wanted: dict[str, int]) -> pl.DataFrame:
    width = len(headings)
    least = max(at for at, heading in enumerate(headings) if heading.strip()) + 1
    rows: list[list[str | None]] = []
    for cells in _split_lines(chunk.decode("utf-8", "replace"), separator):
        if len(cells) < least or any(cell.strip() for cell in cells[width:]):
            if any(cell.strip() for cell in cells):
                fault = "cut off" if len(cells) < least else "longer than the header"
                rows.append([*[None] * len(wanted), f"the row is {fault}"])
        elif cells[wanted["duration"]].strip() != headings[wanted["duration"]].strip() and any(map(str.strip, cells)):
            rows.append([*(cells[at] for at in wanted.values()), None])
    return pl.DataFrame(rows, schema=dict.fromkeys([*wanted, "reason"], pl.String), orient="row")


def _drop_cut_label(frame: pl.DataFrame) -> pl.DataFrame:
    """A file that stops inside its last cell has a whole record with part of a label."""
    last, earlier = frame["label"][-1], frame["label"].head(-1).unique().drop_nulls()
    if last and last not in earlier and earlier.str.starts_with(last).any():
        return frame.with_columns(label=pl.when(pl.col("label") != last).then("label"))
    return frame


def read_delimited(stream: IO[bytes], name: str, choose: Choose, span: Span = None) -> Iterator[Table]:
    if _ends_lines_with_cr(stream):
        stream = io.BufferedReader(_WithLineFeeds(stream))
    headings, separator = _find_header(stream, name)
    wanted = choose(headings)
    for chunk in _chunks(stream, name, span):
        frame = _parse_regular(chunk, len(headings), separator, wanted)
        if frame is None:
            frame = _parse_ragged(chunk, headings, separator, wanted)
        if frame.height and not chunk.endswith(b"\n") and wanted.get("label") == len(headings) - 1:
            frame = _drop_cut_label(frame)
        yield Table(name, headings, frame.to_dict(), separator)
