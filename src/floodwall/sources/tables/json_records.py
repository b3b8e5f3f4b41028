"""Records as JSON: {"records": [{heading: value, ...}, ...]}."""

import re
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain, starmap
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import astuple
from pydantic_core import from_json

from floodwall.records.schema import Array, column_named
from floodwall.sources.tables.log_flows import key_at
from floodwall.sources.tables.logs import log_of
from floodwall.sources.tables.table import IRREGULAR_ROWS, Choose, Table, holds_numbers
from floodwall.support.errors import InputError, TooLargeError

SLICE_BYTES, PIECE_BYTES, MAX_PIECE_BYTES = 1 << 16, 2 << 20, 8 << 20
MAX_HEADINGS = 1000

_OPENING, _BETWEEN = re.compile(rb'\s*\{\s*"records"\s*:\s*\['), re.compile(rb"\}\s*,(?=\s*\{)")
_ANOTHER_FIELD = re.compile(rb'\}\s*\]\s*,\s*"')  # after the records, whose own objects are no records
_FIRST_RECORD = re.compile(rb"[^}]*+\}")
_NUMBER_KINDS = {int, float, type(None)}


class _Document(NamedTuple):
    """Some of a body's records, with what makes them valid JSON. To copy them together would add a tenth to parsing."""

    opening: bytes  # up to the first record; empty if the body does not begin with "records"
    rest: memoryview
    closing: bytes = b""

    def text(self, start: int = 0) -> bytes:
        """Without the first `start` bytes of the records."""
        return b"".join([self.opening, self.rest[start:], self.closing])


def _texts(values: Iterable[Any]) -> pl.Series:
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)


def _column(name: str, values: list[Any]) -> pl.Series | Array:
    if holds_numbers(name) and set(map(type, values)) <= _NUMBER_KINDS:
        with suppress(OverflowError):
            return np.array(values, np.float64)
    return _texts(values)


@lru_cache(maxsize=16)
def _regular_parser(headings: tuple[str, ...], choose: Choose) -> Callable[[_Document], dict[str, Any]]:
    """The fast way. It raises unless all records have just these keys, with plain numbers where numbers belong."""
    fields, wanted = {f"f{at}": heading for at, heading in enumerate(headings)}, choose(headings)
    numbers = {column: at for column, at in wanted.items() if holds_numbers(column)}
    kinds = [(field, float if at in numbers.values() else Any) for at, field in enumerate(fields)]
    record: Any = msgspec.defstruct("Record", kinds, rename=fields, forbid_unknown_fields=True, gc=False)
    of_list = msgspec.json.Decoder(list[record])
    of_request: Any = msgspec.json.Decoder(msgspec.defstruct("Request", [("records", list[record])]))
    numbers_of, pack = itemgetter(*numbers.values()), struct.Struct(f"{len(numbers)}d").pack
    has_only_numbers = list(numbers.values()) == list(range(len(headings)))

    def slices(document: _Document) -> Iterator[list[Any]]:
        """Python's objects for a slice fit the processor's cache, and their memory serves the next slice too."""
        start = 0
        while cut := _BETWEEN.search(document.rest, start + SLICE_BYTES):
            yield of_list.decode(b"".join([b"[", document.rest[start : cut.start() + 1], b"]"]))
            start = cut.end()
        yield of_request.decode(document.text(start)).records

    def parse(document: _Document) -> dict[str, Any]:
        packed, texts = bytearray(), {name: list[Any]() for name in wanted if name not in numbers}
        for records in slices(document):
            rows = map(astuple, records)
            packed += b"".join(starmap(pack, rows if has_only_numbers else map(numbers_of, rows)))  # NumPy is slower
            for name, values in texts.items():
                values += map(attrgetter(f"f{wanted[name]}"), records)
        columns = dict(zip(numbers, np.frombuffer(packed).reshape(-1, len(numbers)).T, strict=True))
        return columns | {name: _texts(values) for name, values in texts.items()}

    return parse


class _Parser:
    """Of one request's documents, which may each show only some of its headings."""

    def __init__(self, name: str, choose: Choose) -> None:
        self._name, self._choose, self._seen = name, choose, dict[str, None]()

    def _regular(self, document: _Document) -> Table | None:
        if document.opening and (found := _FIRST_RECORD.match(document.rest)):
            with suppress(msgspec.MsgspecError, InputError, ValueError, RecursionError):
                first = msgspec.json.decode(found[0], type=dict)
                if (
                    len(headings := tuple(first)) <= MAX_HEADINGS
                    and not log_of(headings)
                    and self._seen.keys() <= first.keys()
                ):
                    columns = _regular_parser(headings, self._choose)(document)
                    self._seen |= first
                    return Table(self._name, headings, columns)
        return None

    def _irregular(self, document: bytes) -> Iterator[Table]:
        parsed = from_json(document)  # this takes NaN and Infinity, which flow files are full of
        if not isinstance(parsed, dict) or not isinstance(parsed.get("records"), list):
            raise InputError(f'{self._name} needs a "records" field that holds a list, as in {{"records": [{{...}}]}}.')
        items = parsed["records"]
        self._seen |= dict.fromkeys(chain.from_iterable(item for item in items if isinstance(item, dict)))
        for first in range(0, len(items), IRREGULAR_ROWS):
            yield self._table(
                [item if isinstance(item, dict) else {} for item in items[first : first + IRREGULAR_ROWS]]
            )

    def _table(self, records: list[dict[str, Any]]) -> Table:
        if not 0 < len(headings := tuple(self._seen)) <= MAX_HEADINGS:
            raise InputError(f'{self._name}: each item of "records" must be an object with a flow record\'s columns.')
        cells: dict[str, list[Any]] = {column: [None] * len(records) for column in self._choose(headings)}
        for at, heading in enumerate(headings):  # records from two exporters may spell a column differently
            column = key_at(at) if key_at(at) in cells else column_named(heading)
            if column and column in cells:
                pairs = zip(cells[column], records, strict=True)
                cells[column] = [record.get(heading) if value is None else value for value, record in pairs]
        return Table(self._name, headings, {column: _column(column, values) for column, values in cells.items()})

    def __call__(self, document: _Document) -> Iterable[Table]:
        """Raises ValueError, before any table, if it is not JSON."""
        table = self._regular(document)
        return [table] if table else self._irregular(document.text())


def read_json_records(body: bytes, name: str, choose: Choose) -> Iterator[Table]:
    """Parse two megabytes at a time: parsing holds the interpreter, and other requests must get their turn."""
    body, parse = body.removeprefix(b"\xef\xbb\xbf"), _Parser(name, choose)
    opening = found[0] if (found := _OPENING.match(body)) else b""
    view, start = memoryview(body), len(opening)
    while opening and (cut := _BETWEEN.search(body, start + PIECE_BYTES, start + MAX_PIECE_BYTES)):
        if body.find(b"]", start, cut.end()) >= 0 and _ANOTHER_FIELD.search(body, start, cut.end()):
            break
        try:
            yield from parse(_Document(opening, view[start : cut.start() + 1], b"]}"))
        except ValueError:  # a cut inside a string or a nested value never parses; take the rest whole
            break
        start = cut.end()
    if len(opening) + len(body) - start > MAX_PIECE_BYTES:
        raise TooLargeError(
            f'{name} is too large to parse: over 8 MB, JSON must be valid, start with "records", and hold flat objects.'
        )
    try:
        yield from parse(_Document(opening, view[start:]))
    except ValueError as error:
        raise InputError(f"{name} is not valid JSON: {error}.") from None
