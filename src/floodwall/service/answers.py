"""Writing verdicts as JSON or Arrow, a bounded part at a time."""

import io
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl
import pyarrow as pa
from pydantic_core import to_json

from floodwall.runtime.bundle import Bundle
from floodwall.runtime.scorer import INVALID, VERDICTS, Judged

JSON, ARROW_STREAM = "application/json", "application/vnd.apache.arrow.stream"
PART_ROWS = 20_000
FEW_ROWS = 100  # for fewer, Python is quicker than a call of Polars

_QUOTED = np.array([f'"{verdict}"'.encode() for verdict in VERDICTS], object)


def _scores(part: Judged, first: int) -> bytes:
    if len(part) < FEW_ROWS and not part.reason.count():
        return ",".join(map(str, part.scores)).encode()
    # Polars writes float32 as briefly, and lets other requests run meanwhile.
    column = pl.DataFrame(pl.Series("score", part.scores, nan_to_null=True))
    return column.write_csv(include_header=False, null_value="null", line_terminator=",")[:-1].encode()


def _verdicts(part: Judged, first: int) -> bytes:
    return b",".join(_QUOTED[part.codes].tolist())


def _invalid(part: Judged, first: int) -> bytes:
    if not part.reason.count():
        return b""
    rows = np.flatnonzero(part.codes == INVALID)
    return pl.DataFrame({"row": first + rows, "reason": part.reason.gather(rows)}).write_json()[1:-1].encode()


def _families(part: Judged, first: int) -> bytes:
    return b"" if part.family is None else to_json(part.family.to_list())[1:-1]


def _why(part: Judged, first: int) -> bytes:
    return b"" if part.why is None else to_json(part.why.to_list())[1:-1]


def _parts(judged: Judged) -> Iterator[tuple[Judged, int]]:
    """Each with the number of its first row."""
    if len(judged) <= PART_ROWS:
        return iter([(judged, 0)])
    return ((judged.part(first, PART_ROWS), first) for first in range(0, len(judged), PART_ROWS))


def as_json(judged: Judged, bundle: Bundle) -> Iterator[bytes]:
    lists: dict[bytes, Callable[[Judged, int], bytes]] = {
        b"scores": _scores,
        b"verdicts": _verdicts,
        b"invalid": _invalid,
    }
    if judged.family is not None:
        lists[b"families"] = _families
    if judged.why is not None:
        lists[b"why"] = _why
    yield to_json({"model": bundle.version, "simulated": bundle.simulated}).removesuffix(b"}")
    for name, items in lists.items():
        yield b',"%b":[' % name
        for at, text in enumerate(filter(None, (items(*part) for part in _parts(judged)))):
            yield b"," + text if at else text
        yield b"]"
    yield b"}"


def as_arrow(judged: Judged, bundle: Bundle) -> Iterator[bytes]:
    sink, writer = io.BytesIO(), None
    for part, _ in _parts(judged):
        table = part.frame().to_arrow(compat_level=pl.CompatLevel.oldest())
        writer = writer or pa.ipc.new_stream(sink, table.schema.with_metadata({"model": bundle.version}))
        writer.write_table(table)
        yield sink.getvalue()
        sink.seek(0)
        sink.truncate()
    if writer:
        writer.close()
    yield sink.getvalue()
