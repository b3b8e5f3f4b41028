"""From a request's body to its answer."""

import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import polars as pl
from pydantic_core import to_json

from floodwall.api.limits import Allowance
from floodwall.errors import InputError
from floodwall.params import ServeParams
from floodwall.runtime.bundle import Bundle
from floodwall.runtime.scorer import VERDICTS, families, score_batch, verdict_codes, verdicts
from floodwall.traffic.containers import read_tables, reporting_damage, unpacked
from floodwall.traffic.json_records import read_json_records
from floodwall.traffic.reader import Batch, chooser, to_batch
from floodwall.traffic.schema import Array
from floodwall.traffic.table import Choose, Table

NAME = "The request"
JSON, ARROW_STREAM = "application/json", "application/vnd.apache.arrow.stream"

_QUOTED = np.array([f'"{verdict}"'.encode() for verdict in VERDICTS], object)
_LOOKS_LIKE_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*[\[{]")


@dataclass(frozen=True)
class Scored:
    bundle: Bundle
    scores: Array
    reason: pl.Series
    family: pl.Series | None

    def as_json(self) -> bytes:
        codes = verdict_codes(self.bundle, self.scores)
        invalid = np.flatnonzero(np.isnan(self.scores))
        if len(self.scores) < 100 and not len(invalid):
            scores, reasons = "[" + ",".join(map(str, self.scores)) + "]", "[]"
        else:  # Polars writes float32 as briefly, and lets other requests run meanwhile
            column = pl.DataFrame(pl.Series("s", self.scores, nan_to_null=True))
            scores = "[" + column.write_csv(include_header=False, null_value="null", line_terminator=",")[:-1] + "]"
            reasons = pl.DataFrame({"row": invalid, "reason": self.reason.gather(invalid)}).write_json()
        named = {} if self.family is None else {"families": self.family.to_list()}
        head = to_json({"model": self.bundle.version, "simulated": self.bundle.simulated, **named})[:-1]
        fields = (head, scores.encode(), b",".join(_QUOTED[codes].tolist()), reasons.encode())
        return b'%b,"scores":%b,"verdicts":[%b],"invalid":%b}' % fields

    def as_arrow(self) -> bytes:
        import pyarrow as pa

        table = verdicts(self.bundle, self.scores, self.reason, self.family).to_arrow(
            compat_level=pl.CompatLevel.oldest()
        )
        table = table.replace_schema_metadata({"model": self.bundle.version})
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
        yield from read_tables(io.BytesIO(body), NAME, choose, allowance.admit)


def score_body(
    body: bytes, is_json: bool, bundle: Bundle, limits: ServeParams, observe: Callable[[Batch], None]
) -> Scored:
    allowance, scores, reasons, named = Allowance(limits), [], [], []
    for table in _tables(body, is_json, _chooser(bundle.extra), allowance):
        allowance.count(len(table))
        if len(table):
            batch = to_batch(table, bundle.extra)
            scores.append(score_batch(bundle, batch, parallel=False))  # the other cores have their own workers
            reasons.append(batch.reason)
            if (family := families(bundle, batch.columns, scores[-1])) is not None:
                named.append(family)
            observe(batch)
    if not scores:
        raise InputError(f'{NAME} holds no "records". Send at least one.')
    return Scored(
        bundle,
        np.concatenate(scores),
        pl.concat(reasons) if len(reasons) > 1 else reasons[0],
        pl.concat(named) if named else None,
    )
