"""Where a challenger and the champion disagree, on the same records."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path

import numpy as np
import polars as pl

from floodwall.monitoring import log
from floodwall.monitoring.window import attack_labels
from floodwall.records.columns import columns_of
from floodwall.records.schema import COLUMNS
from floodwall.runtime.bundle import Bundle
from floodwall.runtime.scorer import check_fit
from floodwall.sources.streams import name_of
from floodwall.sources.tables.reader import read_records
from floodwall.support.errors import InputError
from floodwall.support.progress import track
from floodwall.workspace.folder import Workspace

SERVED_ROWS = 200_000  # the latest of the traffic log
EXAMPLES = 5  # of each kind of disagreement


@dataclass(frozen=True)
class Example:
    file: str
    row: int
    champion_score: float
    challenger_score: float
    duration: float
    fwd_packets: float
    fwd_bytes: float
    bwd_packets: float
    bwd_bytes: float

    def __str__(self) -> str:
        return (
            f"{self.file}, row {self.row}: champion {self.champion_score:.3f}, challenger {self.challenger_score:.3f}; "
            f"{self.fwd_packets:.0f}+{self.bwd_packets:.0f} packets, {self.fwd_bytes:.0f}+{self.bwd_bytes:.0f} bytes, "
            f"{self.duration / 1e6:.3f} s"
        )


@dataclass
class Side:
    """One model's verdicts. The counts of right and wrong are of labelled records only."""

    version: str
    threshold: float
    flagged: int = 0
    flagged_alone: int = 0
    attacks_caught: int = 0
    benign_flagged: int = 0
    examples: list[Example] = field(default_factory=list)  # of the records that it alone flags


@dataclass
class Comparison:
    champion: Side
    challenger: Side
    rows: int = 0  # usable ones
    disagreements: int = 0
    labelled_attacks: int = 0
    labelled_benign: int = 0

    def add(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Count rows that have both verdicts, and return those on which they differ."""
        attacks, benign = rows.filter(attack=True), rows.filter(attack=False)
        differing = rows.filter(pl.col("champion") != pl.col("challenger"))
        self.rows += rows.height
        self.disagreements += differing.height
        self.labelled_attacks += attacks.height
        self.labelled_benign += benign.height
        for role, side in (("champion", self.champion), ("challenger", self.challenger)):
            flags = pl.col(role) == "attack"
            alone = differing.filter(flags)
            side.flagged += rows.filter(flags).height
            side.flagged_alone += alone.height
            side.attacks_caught += attacks.filter(flags).height
            side.benign_flagged += benign.filter(flags).height
            examples = alone.select(one.name for one in fields(Example)).head(EXAMPLES - len(side.examples))
            side.examples += [Example(*row) for row in examples.rows()]
        return differing


def served_records(workspace: Workspace, bundles: Iterable[Bundle]) -> Iterator[pl.DataFrame]:
    rows = log.latest(workspace.traffic, SERVED_ROWS)
    if rows.is_empty():
        raise InputError("The service has logged no traffic yet. Give files to compare on.")
    needed = [name for bundle in bundles for name in bundle.manifest.features]
    if missing := [name for name in needed if name not in rows.columns]:
        raise InputError(f'The traffic log has no "{COLUMNS[missing[0]].title}" column. Give files to compare on.')
    rows = rows.drop("logged").with_row_index("row").with_columns(file=pl.lit("served traffic"))
    yield rows.filter("usable").drop_nulls(needed)


def records_in(paths: Iterable[Path], workspace: Workspace, bundles: list[Bundle]) -> Iterator[pl.DataFrame]:
    extra = sorted({name for bundle in bundles for name in bundle.extra})
    for path in paths:
        first = 0
        for batch in track(read_records(path, extra, ("protocol", "label")), "Comparing", "batch"):
            for bundle in bundles:
                check_fit(bundle, batch)
            attack = attack_labels(batch, workspace.params.data.labels)
            rows = pl.DataFrame(batch.with_context).with_columns(usable=batch.usable, attack=attack)
            yield rows.with_row_index("row", first).with_columns(file=pl.lit(name_of(path))).filter("usable")
            first += len(batch)


def with_verdicts(rows: pl.DataFrame, champion: Bundle, challenger: Bundle) -> pl.DataFrame:
    features, judged = columns_of(rows), dict[str, pl.Series]()
    for role, bundle in (("champion", champion), ("challenger", challenger)):
        scores = bundle.score(features)
        judged[f"{role}_score"] = pl.Series(scores)
        judged[role] = pl.Series(["benign", "attack"]).gather((scores > bundle.threshold).astype(np.uint8))
    return rows.with_columns(**judged).select("file", "row", *judged, "attack", *features)
