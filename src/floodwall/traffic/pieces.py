"""Cutting a large file into spans that can be read side by side. The cuts depend on the file alone."""

from itertools import pairwise
from pathlib import Path

import polars as pl

from floodwall.traffic.containers import ARROW, BATCH_ROWS, PACKED, PARQUET, reporting_damage
from floodwall.traffic.delimited import row_starts
from floodwall.traffic.magic import is_capture
from floodwall.traffic.table import Span


def spans_of(path: Path) -> list[Span]:
    """Just `None`, the whole, for a file that is small or can only be read from its start."""
    if is_capture(path):
        return [None]
    with path.open("rb") as stream, reporting_damage(str(path)):
        magic = stream.peek(8)
        if magic.startswith(PARQUET):
            rows = pl.scan_parquet(stream).select(pl.len()).collect().item()
            cuts = [*range(0, rows, BATCH_ROWS), rows]
        else:
            cuts = [] if magic.startswith((*PACKED, *ARROW)) else row_starts(stream, str(path))
    return list(pairwise(cuts)) if len(cuts) > 2 else [None]
