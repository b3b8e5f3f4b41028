"""From any number of rows on disk to a bounded sample of distinct records."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from floodwall.records.columns import columns_of
from floodwall.records.hashing import content_key
from floodwall.records.labels import BENIGN
from floodwall.records.schema import EXPORTED, title_of
from floodwall.support.errors import InputError
from floodwall.support.files import replacing
from floodwall.support.progress import say, track

PARTITION_ROWS = 1_000_000  # voted on at once
BALLOT = ("key", "source", "family", "held_out", "count")


@dataclass(frozen=True)
class Merged:
    records: pl.DataFrame
    tied: int  # distinct records labelled attack as often as benign
    outvoted: int  # rows that lost to their duplicates' label
    left_out: pl.DataFrame  # source, family and the distinct records beyond the sample


def spill(rows: pl.DataFrame, stem: Path) -> None:
    """Write rows that are sorted by key. Their features go apart, since most are never read again."""
    with replacing(stem.with_suffix(".ballots"), lasting=False) as scratch:
        rows.select(BALLOT).write_parquet(scratch, compression="lz4", row_group_size=2048)
    with replacing(stem.with_suffix(".features"), lasting=False) as scratch:
        rows.drop(BALLOT[1:]).write_ipc(scratch, compression="lz4")


def _vote(rows: pl.DataFrame) -> tuple[pl.DataFrame, int, int]:
    attack, count = pl.col("family") != BENIGN, pl.col("count")
    alone = rows["key"].is_unique()  # most are, and need no vote
    votes = rows.filter(~alone).group_by("key", "source", "family").agg(pl.col("held_out").all(), count.sum())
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
        .select(*BALLOT[:-1], count="total")
    )
    winners = pl.concat([winners, rows.filter(alone)]).with_columns(attack=attack)
    return winners, tied, int(decided.filter(~agrees)["count"].sum())


def _features(stems: Sequence[Path], keys: pl.Series) -> pl.DataFrame:
    """The first row of each key. `keys` are sorted."""
    wanted, parts = np.ones(len(keys), bool), []
    for stem in stems:
        rows = pl.read_ipc(stem.with_suffix(".features").read_bytes()).unique("key", keep="first")
        at = keys.search_sorted(rows["key"]).clip(0, len(keys) - 1).to_numpy()
        found = (keys.gather(at) == rows["key"]).to_numpy() & wanted[at]
        wanted[at[found]] = False
        parts.append(rows.filter(found))
    return pl.concat(parts, how="diagonal").sort("key").drop("key")


def _on_shared_columns(records: pl.DataFrame) -> pl.DataFrame:
    """Exports differ in what they have. Without the rest, some records are no longer distinct."""
    if not (partial := [name for name in EXPORTED if name in records.columns and records[name].has_nulls()]):
        return records
    say(f"Not every file has {' or '.join(map(title_of, partial))}, so no model will read that.")
    records = records.drop(partial)
    records = records.with_columns(key=content_key(columns_of(records))).sort("key", "count", descending=[False, True])
    return records.with_columns(pl.col("held_out").all().over("key")).unique("key", keep="first", maintain_order=True)


def merge(stems: Sequence[Path], most: int) -> Merged:
    """Merge duplicates by majority, and keep the `most` lowest keys of each source's family.

    Keys are hashes, so the lowest are a fair sample that stays the same as data grows. Each file
    is sorted by key, so one range of keys at a time bounds both memory and reading.
    """
    ballots = pl.scan_parquet([stem.with_suffix(".ballots") for stem in stems], glob=False)
    partitions = ballots.select(pl.len()).collect().item() // PARTITION_ROWS + 1
    kept: list[pl.DataFrame] = []
    sizes = pl.DataFrame(schema={"source": pl.String, "family": pl.String, "distinct": pl.Int64})
    tied = outvoted = 0
    for part in track(range(partitions), "Merging duplicates", "part"):
        low, high = 2**64 * part // partitions, 2**64 * (part + 1) // partitions - 1
        within = pl.col("key").is_between(pl.lit(low, pl.UInt64), pl.lit(high, pl.UInt64))
        winners, ties, losers = _vote(ballots.filter(within).collect())
        tied, outvoted = tied + ties, outvoted + losers

        winners = winners.join(sizes, on=["source", "family"], how="left").sort("key")
        winners = winners.with_columns(
            distinct=pl.col("distinct").fill_null(0) + pl.int_range(1, pl.len() + 1).over("source", "family")
        )
        sizes = pl.concat([sizes, winners.select(sizes.columns)]).group_by("source", "family").max()
        kept.append(winners.filter(pl.col("distinct") <= most).drop("distinct"))
    if (records := pl.concat(kept)).is_empty():
        raise InputError("The data holds no benign or DDoS rows. `floodwall inspect FILE` shows what a file holds.")
    left_out = sizes.filter(pl.col("distinct") > most).select("source", "family", rows=pl.col("distinct") - most)
    records = _on_shared_columns(records.hstack(_features(stems, records["key"])))
    return Merged(records, tied, outvoted, left_out.sort("source", "family"))
