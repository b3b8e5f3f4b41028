"""From labelled records to a training set: distinct, bounded and split by content."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from floodwall.traffic.labels import BENIGN
from floodwall.traffic.normalise import mix
from floodwall.traffic.reader import columns_of
from floodwall.traffic.schema import Array, Columns

SPLITS = ("train", "validation", "test")
PARTITION_ROWS = 500_000  # merged at once


def take(columns: Columns, rows: Array | slice) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def join(parts: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def size(columns: Columns) -> int:
    return len(next(iter(columns.values())))


@dataclass(frozen=True)
class Labelled:
    """Records with `attack`, `family` and `source` columns, seen as arrays."""

    frame: pl.DataFrame

    def __len__(self) -> int:
        return self.frame.height

    @cached_property
    def columns(self) -> Columns:
        return columns_of(self.frame)

    @cached_property
    def attack(self) -> Array:
        return self.frame["attack"].to_numpy()

    @cached_property
    def attacks(self) -> Columns:
        return take(self.columns, self.attack)

    @cached_property
    def benign(self) -> Columns:
        return take(self.columns, ~self.attack)

    @cached_property
    def weight(self) -> Array:
        """Each class weighs the same. Within it, a source's family weighs the root of its size, so none drowns."""
        share = 1 / pl.len().over("source", "family").clip(100).sqrt()  # a handful of rows may just be mislabelled
        weighed = self.frame.with_columns(share=share)
        return weighed.select(pl.col("share") / pl.col("share").sum().over("attack") * pl.len() / 2)["share"].to_numpy()


@dataclass(frozen=True)
class Merged:
    records: pl.DataFrame
    tied: int  # distinct records labelled attack as often as benign
    outvoted: int  # rows that lost to their duplicates' label
    left_out: pl.DataFrame  # source, family and the distinct records beyond the sample


def _vote(rows: pl.DataFrame) -> tuple[pl.DataFrame, int, int]:
    attack, count = pl.col("family") != BENIGN, pl.col("count")
    votes = rows.group_by("key", "source", "family").agg(count.sum(), pl.col("held_out").all(), at=pl.col("at").min())
    votes = votes.with_columns(lead=pl.when(attack).then(count).otherwise(-count).sum().over("key"))
    tied = votes.filter(pl.col("lead") == 0)["key"].n_unique()
    decided = votes.filter(pl.col("lead") != 0)
    agrees = attack == (pl.col("lead") > 0)
    winners = (
        # A record that any training file holds must not be tested on.
        decided.with_columns(total=count.sum().over("key"), held_out=pl.col("held_out").all().over("key"))
        .filter(agrees)
        .sort("count", "source", "family", descending=[True, False, False])
        .unique("key", keep="first")
        .select("key", "source", "family", "held_out", "at", count="total", attack=attack)
    )
    return winners, tied, int(decided.filter(~agrees)["count"].sum())


def merge(spilled: Sequence[Path], most: int) -> Merged:
    """Merge duplicates by majority, and keep the `most` lowest keys of each source's family.

    Keys are hashes, so the lowest are a fair sample that stays the same as data grows. Each file
    is sorted by key, so one range of keys at a time bounds both memory and reading.
    """
    everything = pl.scan_parquet(list(spilled), glob=False)
    partitions = everything.select(pl.len()).collect().item() // PARTITION_ROWS + 1
    kept: list[pl.DataFrame] = []
    sizes = pl.DataFrame(schema={"source": pl.String, "family": pl.String, "distinct": pl.Int64})
    tied = outvoted = 0
    for part in range(partitions):
        low, high = (
            pl.lit(edge, pl.UInt64) for edge in (2**64 * part // partitions, 2**64 * (part + 1) // partitions - 1)
        )
        rows = everything.filter(pl.col("key").is_between(low, high)).collect()
        winners, ties, losers = _vote(rows.with_row_index("at"))
        tied, outvoted = tied + ties, outvoted + losers

        winners = winners.join(sizes, on=["source", "family"], how="left").sort("key")
        winners = winners.with_columns(
            distinct=pl.col("distinct").fill_null(0) + pl.int_range(1, pl.len() + 1).over("source", "family")
        )
        sizes = pl.concat([sizes, winners.select(sizes.columns)]).group_by("source", "family").max()
        winners = winners.filter(pl.col("distinct") <= most)
        features = rows.drop("key", "source", "family", "held_out", "count")[winners["at"]]
        kept.append(winners.drop("at", "distinct").hstack(features))
    left_out = sizes.filter(pl.col("distinct") > most).select("source", "family", rows=pl.col("distinct") - most)
    return Merged(pl.concat(kept), tied, outvoted, left_out.sort("source", "family"))


def split(records: pl.DataFrame, validation: float, test: float) -> dict[str, pl.DataFrame]:
    """Split by a hash of the content, so that a record keeps its split as data grows.

    If any record is held out, those are the test split, and the rest of that share is trained on.
    """
    place = mix(records["key"].to_numpy()) / 2.0**64
    held_out = records["held_out"].to_numpy()
    in_test = held_out if held_out.any() else place >= 1 - test
    in_validation = ~in_test & (place < validation)
    masks = (~in_test & ~in_validation, in_validation, in_test)
    return {name: records.filter(mask).drop("held_out") for name, mask in zip(SPLITS, masks, strict=True)}
