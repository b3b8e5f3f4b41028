"""Opening what records come in, by its first bytes: CSV, JSON, Parquet, Arrow, exports and zip."""

import io
import lzma
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO

import polars as pl

from floodwall.records.schema import title_of
from floodwall.sources.magic import CAPTURES, IPFIX_FILE, NFDUMP
from floodwall.sources.streams import head, unpacked
from floodwall.sources.tables.delimited import read_delimited
from floodwall.sources.tables.json_lines import JSON_START, read_json_log
from floodwall.sources.tables.log_flows import with_flows
from floodwall.sources.tables.table import BATCH_ROWS, Choose, Span, Table
from floodwall.support.errors import InputError
from floodwall.support.files import naming_a_full_disk

COMPRESSED_ENDINGS = (".gz", ".zst", ".xz", ".bz2")
RECORD_ENDINGS = (".csv", ".tsv", ".parquet", ".pq", ".arrow", ".feather", ".ipfix", ".zip", *COMPRESSED_ENDINGS)
LOG_ENDINGS = (".log", ".labeled", ".json", ".jsonl", ".ndjson", ".txt")  # which many other files have too
ZIP, PARQUET, ARROW_FILE = b"PK", b"PAR1", b"ARROW1"
ARROW = (ARROW_FILE, b"\xff\xff\xff\xff")  # the second begins a stream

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
    pl.exceptions.PanicException,
)


def is_clutter(path: PurePosixPath) -> bool:
    """What archivers, editors and office programs leave beside the real files."""
    return any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts)


@contextmanager
def reporting_damage(name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name} is damaged or cut off ({cause}). Copy or export it again.") from error


@contextmanager
def seekable(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """Parquet, Arrow files and zip are read from their end, so a pipe or a compressed one goes to disk first."""
    if stream.seekable() and not isinstance(stream, zipfile.ZipExtFile):
        yield stream
        return
    with tempfile.TemporaryFile() as copy:
        with naming_a_full_disk(f"to {tempfile.gettempdir()}, which TMPDIR can change"):
            shutil.copyfileobj(stream, copy)
            copy.seek(0)
        yield copy


def _parquet(file: IO[bytes], name: str, choose: Choose, span: Span | None) -> Iterator[Table]:
    frame = pl.scan_parquet(file.getvalue() if isinstance(file, io.BytesIO) else file)
    headings = tuple(frame.collect_schema().names())
    chosen = frame.select(**{column: pl.nth(at) for column, at in choose(headings).items()})
    for column, dtype in chosen.collect_schema().items():
        if dtype.is_nested():  # now, since one cell of lists can unpack to any size
            raise InputError(f'{name} holds {dtype} under "{title_of(column)}". It must hold single values.')
    start, end = span or Span(0, None)
    # A slice at a time: left to itself, Polars unpacks a whole row group, which may be of any size.
    for first in range(start, end or frame.select(pl.len()).collect().item(), BATCH_ROWS):
        yield Table(name, headings, chosen.slice(first, BATCH_ROWS).collect().to_dict())


def _arrow(stream: IO[bytes], name: str, choose: Choose) -> Iterator[Table]:
    import pyarrow as pa  # unlike Polars, it checks a file's offsets before it trusts them

    source = pa.py_buffer(stream.getvalue()) if isinstance(stream, io.BytesIO) else stream
    try:
        if head(stream).startswith(ARROW_FILE):
            reader = pa.ipc.open_file(source)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = reader = pa.ipc.open_stream(source)
        wanted = choose(headings := tuple(reader.schema.names))
        for batch in batches:
            batch.validate(full=True)
            for first in range(0, batch.num_rows, BATCH_ROWS):
                part = batch.slice(first, BATCH_ROWS)
                yield Table(name, headings, {column: pl.Series(part.column(at)) for column, at in wanted.items()})
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise EOFError(error) from error


def _exports(stream: IO[bytes], name: str) -> Iterator[Table]:
    from floodwall.sources.exports.files import exports_in  # Numba takes a second to load

    for flows, health in exports_in(stream, name):
        yield Table(name, tuple(sorted(health.formats)), {}, flows=flows, health=health)


def members(stream: IO[bytes], name: str) -> Iterator[tuple[IO[bytes], str]]:
    """The record files in a zip archive, with their names. Any other stream is its own only member."""
    if not head(stream).startswith(ZIP):
        yield stream, name
        return
    with seekable(stream) as file, zipfile.ZipFile(file) as archive:
        names = [n for n in sorted(archive.namelist()) if n.lower().endswith((*RECORD_ENDINGS, ".log", ".jsonl"))]
        names = [n for n in names if not is_clutter(PurePosixPath(n))]
        if not names:
            raise InputError(f"{name} is an archive or a workbook with no CSV file inside. Save the records as CSV.")
        for member in names:
            try:
                opened = archive.open(member)
            except (RuntimeError, NotImplementedError) as error:
                raise InputError(f"{name} cannot be unpacked ({error}). Unzip it first.") from error
            yield unpacked(opened), f"{name}:{member}"


def _as_written(stream: IO[bytes], name: str, choose: Choose, span: Span | None) -> Iterator[Table]:
    with reporting_damage(name):
        for member, member_name in members(stream, name):
            magic = head(member)
            if magic.startswith(PARQUET):
                with seekable(member) as file:
                    yield from _parquet(file, member_name, choose, span)
            elif magic.startswith(ARROW_FILE):
                with seekable(member) as file:
                    yield from _arrow(file, member_name, choose)
            elif magic.startswith(ARROW):
                yield from _arrow(member, member_name, choose)
            elif magic.startswith((*CAPTURES, IPFIX_FILE)):
                yield from _exports(member, member_name)
            elif magic.startswith(NFDUMP):
                raise InputError(
                    f"{name} is nfdump's own binary. Convert it with `nfdump -r FILE -o json > flows.json`."
                )
            elif JSON_START.match(magic):
                yield from read_json_log(member, member_name, choose)
            else:
                yield from read_delimited(member, member_name, choose, span)


def read_tables(stream: IO[bytes], name: str, choose: Choose, span: Span | None = None) -> Iterator[Table]:
    """The rows of an unpacked stream, or of a span of it."""
    return map(with_flows, _as_written(stream, name, choose, span))
