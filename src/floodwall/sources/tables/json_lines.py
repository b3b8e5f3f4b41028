"""A log as JSON: one object a line, or one array of flat objects."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import IO

import msgspec
import polars as pl

from floodwall.sources.streams import head
from floodwall.sources.tables.logs import LOGS, Log
from floodwall.sources.tables.table import Choose, Table
from floodwall.support.errors import InputError

CHUNK_BYTES, MAX_LINE_BYTES = 8 << 20, 8 << 20
JSON_START = re.compile(rb"(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*\"")
_BETWEEN_OBJECTS = re.compile(rb"\}\s*(?:,|\]\s*\[)\s*\{")  # files may be joined
_BROKEN = "floodwall: broken"
_is_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def _keys(log: Log) -> list[str]:
    return list(dict.fromkeys(key for keys in log.headings.values() for key in keys.split()))


def json_log_in(start: bytes) -> Log | None:
    """By the keys near its start. Suricata may begin with other events than flows."""
    keys = {key.decode() for key in re.findall(rb'"([\w.-]+)"\s*:', start)}
    if "records" in keys:
        return None
    for log in LOGS:
        found = [column for column, names in log.headings.items() if keys.intersection(names.split())]
        if "kind" in found or not log.lacks(found):
            return log
    return None


@lru_cache
def _layout(keys: tuple[str, ...]) -> tuple[pl.Schema, dict[str, pl.Expr]]:
    """Everything is read as text, since a field may be a number in one release and a name in the next."""
    nested: dict[str, dict[str, pl.DataType]] = {}
    cells = {}
    for key in (*keys, _BROKEN):
        outer, _, inner = key.partition("/")
        nested.setdefault(outer, {}).update({inner: pl.String()} if inner else {})
        cells[key] = pl.col(outer).struct.field(inner) if inner else pl.col(outer)
    return pl.Schema({name: pl.Struct(fields) if fields else pl.String() for name, fields in nested.items()}), cells


def _sound(line: bytes) -> bytes:
    try:
        _is_object(line := line.decode(errors="replace").encode())
    except msgspec.MsgspecError, RecursionError:
        return msgspec.json.encode({_BROKEN: "the line is not JSON", "event_type": "flow"})
    return line


def _frame(lines: bytes, schema: pl.Schema) -> pl.DataFrame:
    with suppress(pl.exceptions.PolarsError):
        frame = pl.read_ndjson(lines, schema=schema, ignore_errors=True)
        if frame.height == lines.rstrip().count(b"\n") + 1:  # or it has passed over a line in silence
            return frame
    mended = b"\n".join(_sound(line) for line in lines.splitlines() if line.strip())
    return pl.read_ndjson(mended, schema=schema, ignore_errors=True)


def _whole_lines(stream: IO[bytes], name: str) -> Iterator[bytes]:
    is_array, rest = head(stream).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"["), b""
    while True:
        more = stream.read(CHUNK_BYTES)
        text = (rest + more).removeprefix(b"\xef\xbb\xbf")
        if is_array:
            text = _BETWEEN_OBJECTS.sub(b"}\n{", text.translate(None, b"\r\n")).lstrip(b"[ \t")
        lines, _, rest = text.rpartition(b"\n") if more else (text.rstrip(b"] \t"), b"", b"")
        if len(rest) > MAX_LINE_BYTES:
            raise InputError(f"{name} has a JSON object longer than {MAX_LINE_BYTES:,} bytes. Is it a flow log?")
        if lines.strip():
            yield lines
        if not more:
            return


def read_json_log(stream: IO[bytes], name: str, choose: Choose) -> Iterator[Table]:
    if not (log := json_log_in(head(stream))):
        raise InputError(f"{name} is JSON, but not a flow log of Zeek, Suricata, nfdump or goflow2.")
    schema, cells = _layout(headings := tuple(_keys(log)))
    wanted = {column: cells[headings[at]] for column, at in choose(headings).items()}
    for lines in _whole_lines(stream, name):
        yield Table(name, headings, _frame(lines, schema).select(**wanted, reason=cells[_BROKEN]).to_dict())
