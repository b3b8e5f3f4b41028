"""Labelled records, and their split by content."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from floodwall.records.columns import columns_of, take
from floodwall.records.hashing import mix
from floodwall.records.schema import Array, Columns

SPLITS = ("train", "validation", "test")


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


def only_training_on(splits: dict[str, pl.DataFrame], sources: set[str], least: int) -> dict[str, pl.DataFrame]:
    """Move these sources' benign rows into training, unless validation would be left with under `least` benign rows.

    Those that got no data back are left out. Alone, they cannot be told from a flood's.
    """
    moves = pl.col("source").is_in(sources) & ~pl.col("attack")
    kept = {name: rows.filter(~moves) for name, rows in splits.items()}
    if not sources or min(kept[name].filter(~pl.col("attack")).height for name in ("validation", "test")) < least:
        return splits
    moved = (rows.filter(moves, pl.col("bwd_bytes") > 0) for rows in splits.values())
    return kept | {"train": pl.concat([kept["train"], *moved]).sort("key")}
