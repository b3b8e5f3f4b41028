"""The one scoring path, from checked records to verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from floodwall.records.columns import take
from floodwall.records.schema import Array, Columns, title_of
from floodwall.runtime.bundle import Bundle
from floodwall.runtime.explaining import explanations
from floodwall.sources.tables.dialects import described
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
    why: pl.Series | None = None  # if it was asked for

    def __len__(self) -> int:
        return len(self.codes)

    @classmethod
    def joined(cls, parts: Sequence[Judged]) -> Judged:
        if len(parts) == 1:
            return parts[0]
        named = [part.family for part in parts if part.family is not None]
        explained = [part.why for part in parts if part.why is not None]
        return cls(
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.codes for part in parts]),
            pl.concat(part.reason for part in parts),
            pl.concat(named) if named else None,
            pl.concat(explained) if explained else None,
        )

    def part(self, start: int, rows: int) -> Judged:
        named, why = (None if texts is None else texts.slice(start, rows) for texts in (self.family, self.why))
        within = slice(start, start + rows)
        return Judged(self.scores[within], self.codes[within], self.reason.slice(start, rows), named, why)

    def frame(self) -> pl.DataFrame:
        """`score`, `verdict` and `reason` for each row, and any `family` and `why`."""
        columns = [pl.Series("score", self.scores, nan_to_null=True), _VERDICTS.gather(self.codes), self.reason]
        return pl.DataFrame([*columns, *(texts for texts in (self.family, self.why) if texts is not None)])


def check_fit(bundle: Bundle, batch: Batch) -> None:
    """Refuse records that the model cannot read."""
    meter, in_context = bundle.manifest.meter, bundle.judged_in_context(batch.context or {})
    if in_context is not None and (in_context | ~batch.usable).all():
        return  # that model reads only what every source has
    if missing := [f'"{title_of(name)}"' for name in bundle.manifest.features if name not in batch.columns]:
        more = f" (and {len(missing) - 3} more)" if len(missing) > 3 else ""
        raise InputError(
            f"{batch.name} ({batch.dialect.name}) has no {', '.join(missing[:3])}{more}, which the champion needs. "
            "Train one on records of this kind. `floodwall detect` works with any champion."
        )
    if batch.dialect.meter != meter:
        raise InputError(
            f"{batch.name} is from {described(batch.dialect.meter)}. The champion learnt from {described(meter)}, "
            "so their numbers are not comparable. Train one on records of this kind."
        )


def families(bundle: Bundle, columns: Columns, scores: Array) -> pl.Series | None:
    """The family of each record called an attack, if the champion can name them."""
    if not bundle.family_model:
        return None
    in_context = bundle.judged_in_context(columns)  # the names belong to the other model
    flagged = np.flatnonzero((scores > bundle.threshold) & (True if in_context is None else ~in_context))
    places = bundle.family_model.output(take(columns, flagged)).astype(int) if len(flagged) else flagged
    named = pl.Series(bundle.manifest.families).gather(places)
    return pl.Series("family", dtype=pl.String).clear(len(scores)).scatter(flagged, named)


def judge(bundle: Bundle, batch: Batch, parallel: bool = True, explain: bool = False) -> Judged:
    check_fit(bundle, batch)
    columns = batch.with_context
    if batch.reason.count():
        scores = np.full(len(batch), np.nan, np.float32)
        scores[batch.usable] = bundle.score(take(columns, batch.usable), parallel) if batch.usable.any() else 0
    else:
        scores = bundle.score(columns, parallel)
    codes = (scores > bundle.threshold) + np.isnan(scores) * np.uint8(INVALID)
    why = explanations(bundle, columns, scores > bundle.threshold) if explain else None
    return Judged(scores, codes, batch.reason, families(bundle, columns, scores), why)
