"""Records as JSON: {"records": [{heading: value, ...}, ...]}."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from pydantic_core import from_json

from floodwall.errors import InputError, TooLargeError
from floodwall.traffic.schema import COLUMNS, Array, column_named
from floodwall.traffic.table import Choose, Table

PIECE_BYTES, MAX_PIECE_BYTES = 1 << 20, 8 << 20
MAX_HEADINGS = 1000

_OPENING, _BETWEEN = re.compile(rb'\s*\{\s*"records"\s*:\s*\['), re.compile(rb"\}\s*,(?=\s*\{)")
_NUMBER_KINDS = {int, float, type(None)}


def _pieces(body: bytes, name: str) -> Iterator[list[Any]]:
    """Parse a megabyte at a time: parsing holds the interpreter, and other requests must get their turn."""
    body = body.removeprefix(b"\xef\xbb\xbf")
    if len(body) > PIECE_BYTES and (opening := _OPENING.match(body)):
        start = opening.end()
        while cut := _BETWEEN.search(body, start + PIECE_BYTES, start + MAX_PIECE_BYTES):
            try:
                piece = from_json(b"[" + body[start : cut.start() + 1] + b"]")
            except ValueError:  # a cut inside a string or a nested value never parses; take the rest whole
                break
            yield piece
            start = cut.end()
        body = opening[0] + body[start:]
    if len(body) > MAX_PIECE_BYTES:
        raise TooLargeError(
            f'{name} is too large to parse: over 8 MB, JSON must be valid, start with "records", and hold flat objects.'
        )
    try:
        document = from_json(body)  # this takes NaN and Infinity, which flow files are full of
    except ValueError as error:
        raise InputError(f"{name} is not valid JSON: {error}.") from None
    if not isinstance(document, dict) or not isinstance(document.get("records"), list):
        raise InputError(f'{name} needs a "records" field that holds a list, as in {{"records": [{{...}}]}}.')
    yield document["records"]


def _column(name: str, values: list[Any]) -> pl.Series | Array:
    if COLUMNS[name].unit != "text" and set(map(type, values)) <= _NUMBER_KINDS:
        try:
            return np.array(values, np.float64)
        except OverflowError:
            pass
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)


def read_json_records(body: bytes, name: str, choose: Choose) -> Iterator[Table]:
    seen: dict[str, None] = {}
    for piece in _pieces(body, name):
        if not piece:
            continue
        records = [record if isinstance(record, dict) else {} for record in piece]
        seen.update(dict.fromkeys(chain.from_iterable(records)))
        if not seen or len(seen) > MAX_HEADINGS:
            raise InputError(f'{name}: each item of "records" must be an object with a flow record\'s columns.')
        headings = tuple(seen)
        columns = {}
        for column in choose(headings):
            first, *others = (heading for heading in headings if column_named(heading) == column)
            values = [record.get(first) for record in records]
            for other in others:  # records from two exporters may spell it differently
                values = [
                    record.get(other) if value is None else value for value, record in zip(values, records, strict=True)
                ]
            columns[column] = _column(column, values)
        yield Table(name, headings, columns)
