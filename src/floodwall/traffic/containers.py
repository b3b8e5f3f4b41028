"""Opening what records come in, by its first bytes: CSV, Parquet, Arrow, gzip and zip."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePosixPath
from typing import IO, cast

import polars as pl

from floodwall.errors import InputError
from floodwall.traffic.delimited import Choose, Table, read_delimited

BATCH_ROWS = 200_000
RECORD_ENDINGS = (".csv", ".tsv", ".parquet", ".pq", ".arrow", ".feather", ".gz", ".zip")
GZIP = b"\x1f\x8b"

_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, pl.exceptions.PolarsError)


def is_clutter(path: PurePosixPath) -> bool:
    """What archivers, editors and office programs leave beside the real files."""
    return any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts)


def tables_of(frame: pl.LazyFrame | pl.DataFrame, name: str, choose: Choose) -> Iterator[Table]:
    headings = tuple(frame.collect_schema().names())
    chosen = frame.select(**{column: pl.nth(at) for column, at in choose(headings).items()})
    parts: Iterable[pl.DataFrame]
    if isinstance(chosen, pl.DataFrame):
        parts = chosen.iter_slices(BATCH_ROWS)
    else:
        rows = chosen.select(pl.len()).collect().item()
        parts = (chosen.slice(start, BATCH_ROWS).collect() for start in range(0, rows, BATCH_ROWS))
    for part in parts:
        yield Table(name, headings, part)


def _members(stream: IO[bytes], name: str) -> Iterator[tuple[IO[bytes], str]]:
    with zipfile.ZipFile(stream) as archive:
        names = [n for n in sorted(archive.namelist()) if n.lower().endswith(RECORD_ENDINGS)]
        names = [n for n in names if not is_clutter(PurePosixPath(n))]
        if not names:
            raise InputError(f"{name} is an archive or a workbook with no CSV file inside. Save the records as CSV.")
        for member in names:
            try:
                opened = archive.open(member)
            except (RuntimeError, NotImplementedError) as error:
                raise InputError(f"{name} cannot be unpacked ({error}). Unzip it first.") from error
            yield opened, f"{name}:{member}"


def _peek(stream: IO[bytes]) -> bytes:
    magic = stream.read(8)
    stream.seek(0)
    return magic


def _unpacked(stream: IO[bytes], name: str) -> Iterator[tuple[IO[bytes], str]]:
    magic = _peek(stream)
    if magic.startswith(GZIP):
        yield cast(IO[bytes], gzip.GzipFile(fileobj=stream)), name
    elif magic.startswith(b"PK"):
        yield from _members(stream, name)
    else:
        yield stream, name


def read_tables(
    stream: IO[bytes], name: str, choose: Choose, guard: Callable[[IO[bytes]], IO[bytes]] = lambda inner: inner
) -> Iterator[Table]:
    """Stream a seekable file's rows. `guard` sees each unpacked stream first, to enforce limits."""
    try:
        for unpacked, inner_name in _unpacked(stream, name):
            inner = guard(unpacked)
            magic = _peek(inner)
            if magic.startswith((b"PAR1", b"ARROW1")):
                source = inner if isinstance(inner, io.BufferedReader) else inner.read()
                scan = pl.scan_parquet if magic.startswith(b"PAR1") else pl.scan_ipc
                yield from tables_of(scan(source), inner_name, choose)
            elif magic.startswith(b"\xff\xff\xff\xff"):
                yield from tables_of(pl.read_ipc_stream(inner.read()), inner_name, choose)
            else:
                yield from read_delimited(inner, inner_name, choose)
    except (*_DAMAGE, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name} is damaged or cut off ({cause}). Copy or export it again.") from error
