"""The one scoring path, from checked records to verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from floodwall.records.columns import take
from floodwall.records.schema import Array, Columns
from floodwall.runtime.bundle import Bundle
from floodwall.sources.tables.dialects import WHY_METERS_DIFFER
from floodwall.sources.tables.reader import Batch
from floodwall.support.errors import InputError

VERDICTS = ("benign", "attack", "invalid")
INVALID = VERDICTS.index("invalid")
_VERDICTS = pl.Series("verdict", VERDICTS)


@dataclass(frozen=True)
class Judged:
    scores: Array  # NaN where the row is invalid
    codes: Array  # positions in VERDICTS
    reason: pl.Series
    family: pl.Series | None  # if the champion names attacks

    def __len__(self) -> int:
        return len(self.codes)

    @classmethod
    def joined(cls, parts: Sequence["Judged"]) -> "Judged":
        if len(parts) == 1:
            return parts[0]
        named = [part.family for part in parts if part.family is not None]
        return cls(
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.codes for part in parts]),
            pl.concat(part.reason for part in parts),
            pl.concat(named) if named else None,
        )

    def part(self, start: int, rows: int) -> "Judged":
        named = None if self.family is None else self.family.slice(start, rows)
        within = slice(start, start + rows)
        return Judged(self.scores[within], self.codes[within], self.reason.slice(start, rows), named)

    def frame(self) -> pl.DataFrame:
        """`score`, `verdict` and `reason` for each row, and `family` if there is one."""
        columns = [pl.Series("score", self.scores, nan_to_null=True), _VERDICTS.gather(self.codes), self.reason]
        return pl.DataFrame(columns if self.family is None else [*columns, self.family])


def check_meter(bundle: Bundle, batch: Batch) -> None:
    if batch.dialect.meter != bundle.manifest.meter:
        raise InputError(
            f"{batch.name} was written by the {batch.dialect.meter.title()} meter, and the champion was trained on "
            f"the {bundle.manifest.meter.title()} meter's records. {WHY_METERS_DIFFER} Meter the capture again."
        )


def families(bundle: Bundle, columns: Columns, scores: Array) -> pl.Series | None:
    """The family of each record called an attack, if the champion can name them."""
    if not bundle.family_model:
        return None
    flagged = np.flatnonzero(scores > bundle.threshold)
    places = bundle.family_model.output(take(columns, flagged)).astype(int)
    named = pl.Series(bundle.manifest.families).gather(places)
    return pl.Series("family", dtype=pl.String).clear(len(scores)).scatter(flagged, named)


def judge(bundle: Bundle, batch: Batch, parallel: bool = True) -> Judged:
    check_meter(bundle, batch)
    if batch.reason.count():
        scores = np.full(len(batch), np.nan, np.float32)
        scores[batch.usable] = bundle.model.score(take(batch.columns, batch.usable), parallel)
    else:
        scores = bundle.model.score(batch.columns, parallel)
    codes = (scores > bundle.threshold) + np.isnan(scores) * np.uint8(INVALID)
    return Judged(scores, codes, batch.reason, families(bundle, batch.columns, scores))
