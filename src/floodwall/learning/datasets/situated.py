"""The real records that have context. Neighbours share theirs, so they are split by capture or by time."""

import hashlib
from collections import Counter
from collections.abc import Mapping

import numpy as np
import polars as pl

from floodwall.records.columns import SITUATED
from floodwall.records.labels import BENIGN
from floodwall.records.schema import CONTEXT, WITH_CONTEXT
from floodwall.sources.folders import DataFile
from floodwall.sources.tables.reader import Batch
from floodwall.workspace.params import DataParams

MAX_ROWS = 20_000  # of each family in a file, and in a source's split
WHOLE_FILES = 10  # a source with this many files is split by file


def _lowest_tickets(rows: pl.DataFrame, *groups: str) -> pl.DataFrame:
    return rows.filter(pl.col("ticket").rank("ordinal").over(groups) <= MAX_ROWS)


class Sample:
    """A fair, bounded sample of one piece's rows, in their order."""

    def __init__(self) -> None:
        self._rng, self.rows = np.random.default_rng(0), pl.DataFrame()

    def add(self, batch: Batch, family: pl.Series) -> None:
        """`family` is null for a row that is not to be trained on."""
        if batch.context:
            columns = {name: batch.with_context[name] for name in WITH_CONTEXT}
            rows = pl.DataFrame(columns).with_columns(family=family, ticket=self._rng.random(len(batch)))
            rows = rows.filter(pl.col("family").is_not_null(), pl.col(CONTEXT[0]).is_not_nan())
            self.rows = _lowest_tickets(pl.concat([self.rows, rows], how="diagonal"), "family")


def split(samples: Mapping[DataFile, list[pl.DataFrame]], params: DataParams) -> pl.DataFrame:
    """A file's place comes from a hash of its name. Within a file, a family's earliest rows train."""
    rows = {file: pl.concat(parts, how="diagonal") for file, parts in samples.items() if any(map(len, parts))}
    files, parts = Counter(file.source for file in rows), [pl.DataFrame(schema=SITUATED)]
    for file, sample in rows.items():
        of_name = pl.lit(int.from_bytes(hashlib.sha256(str(file.name).encode()).digest()[:4]) / 2**32)
        is_whole = pl.lit(files[file.source] >= WHOLE_FILES) & (pl.col("family") == BENIGN)
        place = pl.when(is_whole).then(of_name).otherwise((pl.int_range(pl.len()) / pl.len()).over("family"))
        is_tested = (
            pl.lit(any(map(file.matches, params.hold_out))) if params.hold_out else place >= 1 - params.test_share
        )
        is_validated = place.is_between(1 - params.test_share - params.validation_share, 1 - params.test_share, "left")
        name = pl.when(is_tested).then(pl.lit("test")).when(is_validated).then(pl.lit("validation"))
        parts.append(sample.with_columns(source=pl.lit(file.source), split=name.otherwise(pl.lit("train"))))
    found = pl.concat(parts, how="diagonal")
    return _lowest_tickets(found, "source", "family", "split").drop("ticket") if rows else found
