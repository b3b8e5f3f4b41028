"""The one scoring path, from checked records to verdicts."""

import numpy as np
import polars as pl

from floodwall.errors import InputError
from floodwall.runtime.bundle import Bundle
from floodwall.traffic.dataset import size, take
from floodwall.traffic.dialects import WHY_METERS_DIFFER
from floodwall.traffic.reader import Batch
from floodwall.traffic.schema import Array, Columns

MANY_ROWS = 500
VERDICTS = ("benign", "attack", "invalid")
_VERDICTS = pl.Series("verdict", VERDICTS)


def check_meter(bundle: Bundle, batch: Batch) -> None:
    if batch.dialect.meter != bundle.manifest["meter"]:
        raise InputError(
            f"{batch.name} was written by the {batch.dialect.meter.title()} meter, and the champion was trained on "
            f"the {bundle.manifest['meter'].title()} meter's records. {WHY_METERS_DIFFER} Meter the capture again."
        )


def _score_once_each(bundle: Bundle, columns: Columns, parallel: bool) -> Array:
    """A flood is mostly the same few records, and finding equal ones costs far less than scoring them."""
    if size(columns) < MANY_ROWS:
        return bundle.model.score(columns, parallel)
    twin = (
        pl.DataFrame(columns).with_row_index("row").select(pl.col("row").first().over(list(columns)))["row"].to_numpy()
    )
    scores, first = np.empty(len(twin), np.float32), twin == np.arange(len(twin))
    scores[first] = bundle.model.score(take(columns, first), parallel)
    return scores[twin]


def score_batch(bundle: Bundle, batch: Batch, parallel: bool = True) -> Array:
    """A score for each row, NaN where the row is invalid."""
    check_meter(bundle, batch)
    if not batch.reason.count():
        return _score_once_each(bundle, batch.columns, parallel)
    scores = np.full(len(batch), np.nan, np.float32)
    scores[batch.usable] = _score_once_each(bundle, take(batch.columns, batch.usable), parallel)
    return scores


def verdict_codes(bundle: Bundle, scores: Array) -> Array:
    """Positions in VERDICTS."""
    return (scores > bundle.threshold) + np.isnan(scores) * np.uint8(2)


def verdicts(bundle: Bundle, scores: Array, reason: pl.Series, family: pl.Series | None) -> pl.DataFrame:
    """`score`, `verdict` and `reason` for each row, and `family` if there is one."""
    columns = [pl.Series("score", scores, nan_to_null=True), _VERDICTS.gather(verdict_codes(bundle, scores)), reason]
    return pl.DataFrame(columns if family is None else [*columns, family])


def families(bundle: Bundle, columns: Columns, scores: Array) -> pl.Series | None:
    """The family of each record called an attack, if the champion can name them."""
    if not bundle.family_model:
        return None
    flagged = np.flatnonzero(scores > bundle.threshold)
    named = pl.Series(bundle.manifest["families"]).gather(
        bundle.family_model.output(take(columns, flagged)).astype(int)
    )
    return pl.Series("family", dtype=pl.String).clear(len(scores)).scatter(flagged, named)
