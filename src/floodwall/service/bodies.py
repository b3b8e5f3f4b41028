"""From a request's body to tables."""

import io
import re
from collections.abc import Iterator
from functools import lru_cache

from floodwall.service.limits import Limits
from floodwall.sources.streams import HEAD_BYTES, head, unpacked
from floodwall.sources.tables.containers import members, read_tables, reporting_damage
from floodwall.sources.tables.json_lines import json_log_in
from floodwall.sources.tables.json_records import read_json_records
from floodwall.sources.tables.reader import chooser
from floodwall.sources.tables.table import Choose, Table
from floodwall.support.errors import InputError

NAME = "The request"

_LOOKS_LIKE_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*[\[{]")


def is_plain_json(body: bytes, content_type: str) -> bool:
    """As in {"records": ...}, and not a log. Callers often forget the header."""
    if not _LOOKS_LIKE_JSON.match(body):
        return False
    return b'"records"' in body[:100] or ("json" in content_type and not json_log_in(body[:HEAD_BYTES]))


@lru_cache(maxsize=4)
def _chooser(extra: tuple[str, ...]) -> Choose:
    return chooser(NAME, extra, ("protocol", "label"))  # addresses are never even read


def _tables(body: bytes, content_type: str, choose: Choose) -> Iterator[Table]:
    if is_plain_json(body, content_type):
        yield from read_json_records(body, NAME, choose)
    elif "json" in content_type:  # compressed, a log, or not JSON at all
        with reporting_damage(NAME):
            for stream, _ in members(unpacked(io.BytesIO(body)), NAME):
                if json_log_in(head(stream)):
                    yield from read_tables(stream, NAME, choose)
                else:
                    yield from read_json_records(stream.read(), NAME, choose)
    else:
        yield from read_tables(unpacked(io.BytesIO(body)), NAME, choose)


def tables_in(body: bytes, content_type: str, extra: tuple[str, ...], limits: Limits) -> Iterator[Table]:
    rows = 0
    for table in filter(len, _tables(body, content_type, _chooser(extra))):
        limits.check_rows(rows := rows + len(table))
        yield table
    if not rows:
        raise InputError(f'{NAME} holds no "records". Send at least one.')
