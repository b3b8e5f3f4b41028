"""Opening what records come in, by its first bytes: CSV, Parquet, Arrow, gzip and zip."""

import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO, cast

import polars as pl

from floodwall.errors import InputError
from floodwall.traffic.delimited import read_delimited
from floodwall.traffic.table import Choose, Span, Table

BATCH_ROWS = 200_000
RECORD_ENDINGS = (".csv", ".tsv", ".parquet", ".pq", ".arrow", ".feather", ".gz", ".zip")
GZIP, ZIP, PARQUET = b"\x1f\x8b", b"PK", b"PAR1"
PACKED = (GZIP, ZIP)
ARROW = (b"ARROW1", b"\xff\xff\xff\xff")  # as a file, and as a stream

# The unpackers report damage in all these ways.
_DAMAGE = (
    EOFError,
    OSError,
    ValueError,
    NotImplementedError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    pl.exceptions.PolarsError,
)


def is_clutter(path: PurePosixPath) -> bool:
    """What archivers, editors and office programs leave beside the real files."""
    return any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts)


def _columnar(frame: pl.LazyFrame, name: str, choose: Choose) -> Iterator[Table]:
    headings = tuple(frame.collect_schema().names())
    chosen = frame.select(**{column: pl.nth(at) for column, at in choose(headings).items()})
    for part in chosen.collect_batches(chunk_size=BATCH_ROWS):
        yield Table(name, headings, part.to_dict())


def _arrow(stream: IO[bytes], name: str, choose: Choose) -> Iterator[Table]:
    import pyarrow as pa  # unlike Polars, it checks a file's offsets before it trusts them

    try:
        if _peek(stream).startswith(b"ARROW1"):
            reader = pa.ipc.open_file(stream)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = reader = pa.ipc.open_stream(stream)
        wanted = choose(headings := tuple(reader.schema.names))
        for batch in batches:
            batch.validate(full=True)
            yield Table(name, headings, {column: pl.Series(batch.column(at)) for column, at in wanted.items()})
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise EOFError(error) from error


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
            yield _gunzipped(opened), f"{name}:{member}"


def _peek(stream: IO[bytes]) -> bytes:
    magic = stream.read(8)
    stream.seek(0)
    return magic


def _gunzipped(stream: IO[bytes]) -> IO[bytes]:
    return cast(IO[bytes], gzip.GzipFile(fileobj=stream)) if _peek(stream).startswith(GZIP) else stream


def unpacked(stream: IO[bytes], name: str) -> Iterator[tuple[IO[bytes], str]]:
    return _members(stream, name) if _peek(stream).startswith(ZIP) else iter([(_gunzipped(stream), name)])


@contextmanager
def reporting_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name} is damaged or cut off ({cause}). Copy or export it again.") from error


def read_tables(
    stream: IO[bytes],
    name: str,
    choose: Choose,
    span: Span = None,
    guard: Callable[[IO[bytes]], IO[bytes]] = lambda inner: inner,
) -> Iterator[Table]:
    """Stream a seekable file's rows. `guard` sees each unpacked stream first, to enforce limits."""
    with reporting_damage(name):
        for member, inner_name in unpacked(stream, name):
            inner = guard(member)
            magic = _peek(inner)
            if magic.startswith(PARQUET):
                source = inner if isinstance(inner, io.BufferedReader) else inner.read()
                yield from _columnar(pl.scan_parquet(source)[slice(*span or (None,))], inner_name, choose)
            elif magic.startswith(ARROW):
                yield from _arrow(inner, inner_name, choose)
            else:
                yield from read_delimited(inner, inner_name, choose, span)
