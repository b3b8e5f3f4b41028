"""Reading a request's body, and writing its answer."""

import io
import re
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import polars as pl
from pydantic_core import to_json

from floodwall.api.limits import Allowance
from floodwall.errors import InputError
from floodwall.params import ServeParams
from floodwall.runtime.bundle import Bundle
from floodwall.runtime.scorer import INVALID, VERDICTS, Judged
from floodwall.traffic.containers import read_tables, reporting_damage, unpacked
from floodwall.traffic.json_records import read_json_records
from floodwall.traffic.reader import chooser
from floodwall.traffic.table import Choose, Table

NAME = "The request"
JSON, ARROW_STREAM = "application/json", "application/vnd.apache.arrow.stream"

_QUOTED = np.array([f'"{verdict}"'.encode() for verdict in VERDICTS], object)
_LOOKS_LIKE_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*[\[{]")


def as_json(judged: Judged, bundle: Bundle) -> bytes:
    if len(judged.codes) < 100 and not judged.reason.count():
        scores, reasons = ",".join(map(str, judged.scores)), "[]"
    else:  # Polars writes float32 as briefly, and lets other requests run meanwhile
        column = pl.DataFrame(pl.Series("s", judged.scores, nan_to_null=True))
        scores = column.write_csv(include_header=False, null_value="null", line_terminator=",")[:-1]
        invalid = np.flatnonzero(judged.codes == INVALID)
        reasons = pl.DataFrame({"row": invalid, "reason": judged.reason.gather(invalid)}).write_json()
    named = {} if judged.family is None else {"families": judged.family.to_list()}
    head = to_json({"model": bundle.version, "simulated": bundle.simulated, **named})[:-1]
    fields = (head, scores.encode(), b",".join(_QUOTED[judged.codes].tolist()), reasons.encode())
    return b'%b,"scores":[%b],"verdicts":[%b],"invalid":%b}' % fields


def as_arrow(judged: Judged, bundle: Bundle) -> bytes:
    import pyarrow as pa

    table = judged.frame().to_arrow(compat_level=pl.CompatLevel.oldest())
    table = table.replace_schema_metadata({"model": bundle.version})
    with pa.ipc.new_stream(sink := io.BytesIO(), table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


@lru_cache(maxsize=4)
def _chooser(extra: tuple[str, ...]) -> Choose:
    return chooser(NAME, extra, ("protocol", "label"))  # addresses are never even read


def _tables(body: bytes, is_json: bool, choose: Choose, allowance: Allowance) -> Iterator[Table]:
    if _LOOKS_LIKE_JSON.match(body) and (is_json or b'"records"' in body[:100]):
        yield from read_json_records(body, NAME, choose)
    elif is_json:  # packed, or not JSON at all
        with reporting_damage(NAME):
            for stream, _ in unpacked(io.BytesIO(body), NAME):
                yield from read_json_records(allowance.admit(stream).read(), NAME, choose)
    else:
        yield from read_tables(io.BytesIO(body), NAME, choose, guard=allowance.admit)


def tables_in(body: bytes, is_json: bool, bundle: Bundle, limits: ServeParams) -> Iterator[Table]:
    allowance = Allowance(limits)
    for table in filter(len, _tables(body, is_json, _chooser(bundle.extra), allowance)):
        allowance.count(len(table))
        yield table
    if not allowance.rows:
        raise InputError(f'{NAME} holds no "records". Send at least one.')
