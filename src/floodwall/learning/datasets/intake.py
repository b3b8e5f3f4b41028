"""Sorting a file's rows into those that can be trained on and those set aside, with counts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import polars as pl

from floodwall.learning.datasets.rules import Rules
from floodwall.learning.datasets.situated import Sample
from floodwall.records.hashing import content_key
from floodwall.records.identities import contradictions
from floodwall.records.labels import OTHER, UNLABELLED, family_of
from floodwall.sources.tables.dialects import Dialect
from floodwall.sources.tables.reader import Batch
from floodwall.sources.tables.table import with_faults
from floodwall.support.errors import InputError


def _written(batch: Batch) -> pl.Series:
    if "label" not in batch.table.columns:
        return pl.repeat("", len(batch), eager=True)
    return batch.table.text("label").cast(pl.String).fill_null("")


def _is_unlabelled(labels: pl.Series) -> pl.Series:
    return labels.is_in([label for label in labels.unique().head(1000) if family_of(label, {}) == UNLABELLED])


@dataclass
class Tally:
    dialects: set[Dialect] = field(default_factory=set)
    rejected: Counter[str] = field(default_factory=Counter)  # broken rows, by reason
    labels: Counter[str] = field(default_factory=Counter)  # the others, by label as written
    ruled: set[int] = field(default_factory=set)  # what `Rules.match_batch` has given

    def add(self, batch: Batch, by_rule: pl.Series | None = None) -> pl.Series:
        """Count a batch. Return each row's label, as written or else `by_rule`; null where the row is broken."""
        reason = with_faults(batch.reason, contradictions(batch.columns))
        labels = _written(batch)
        if by_rule is not None:
            labels = by_rule.fill_null("").zip_with(_is_unlabelled(labels), labels)
        labels = labels.set(reason.is_not_null(), None)
        self.dialects.add(batch.dialect)
        self.rejected.update(dict(reason.drop_nulls().value_counts().sort("reason").rows()))
        self.labels.update(dict(sorted(labels.drop_nulls().value_counts().rows())))
        return labels

    def __add__(self, other: Tally) -> Tally:
        return Tally(
            self.dialects | other.dialects,
            self.rejected + other.rejected,
            self.labels + other.labels,
            self.ruled | other.ruled,
        )

    @property
    def dialect(self) -> str:
        return ", ".join(sorted({name for dialect in self.dialects for name in dialect.name.split(", ")}))

    def families(self, own: Mapping[str, str]) -> Counter[str]:
        """Counts by family, with unknown labels as written."""
        counts: Counter[str] = Counter()
        for label, rows in self.labels.items():
            counts[family_of(label, own) or label] += rows
        return counts


def families_of(labels: pl.Series, own: Mapping[str, str], name: str) -> pl.Series:
    known = {label: family_of(label, own) for label in labels.drop_nulls().unique().sort().head(1000)}
    if unknown := [label[:40] for label, family in known.items() if family is None]:
        listed = ", ".join(f'"{label}"' for label in unknown[:5])
        raise InputError(
            f"{name} has labels that Floodwall does not know: {listed}. Map each under data.labels in params.yaml, "
            f'as in {{"{unknown[0]}": benign}}, to benign, to other (set aside) or to a name for its attack family.'
        )
    return labels.replace_strict(known, default=None, return_dtype=pl.String)


def trainable(
    batches: Iterable[Batch], own: Mapping[str, str], rules: Rules, tally: Tally, situated: Sample
) -> Iterator[pl.DataFrame]:
    """Each batch's whole, labelled rows, sorted by `key` and with equal ones counted together."""
    for batch in batches:
        by_rule = None
        if rules.rules and _is_unlabelled(_written(batch)).any():
            by_rule = rules.labels(places := rules.match_batch(batch))
            tally.ruled.update(places.unique())
        family = families_of(tally.add(batch, by_rule), own, batch.name)
        situated.add(batch, family.set(family.is_in([OTHER, UNLABELLED]).fill_null(True), None))
        rows = pl.DataFrame(batch.columns).with_columns(key=content_key(batch.columns), family=family)
        rows = rows.filter(~pl.col("family").is_in([OTHER, UNLABELLED]))
        counted = rows.with_columns(count=pl.len().over("key", "family").cast(pl.Int64))
        yield counted.unique(["key", "family"], keep="first").sort("key", "family")
