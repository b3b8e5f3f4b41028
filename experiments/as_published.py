"""Data as the papers take it: every column as written, duplicates kept, and a random split."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from experiments.lab import Lab
from floodwall.learning.datasets.intake import families_of
from floodwall.learning.datasets.labelled import Labelled
from floodwall.learning.detectors.shared import contract
from floodwall.records.labels import BENIGN, OTHER, UNLABELLED
from floodwall.records.schema import CORE, EXTRA
from floodwall.sources.folders import find_files
from floodwall.sources.streams import opened
from floodwall.sources.tables.containers import read_tables
from floodwall.sources.tables.reader import chooser

PLAIN_NET = {"bins": 0, "mining_rounds": 0, "draw_by_weight": False, "dropout": 0.3}
STANDARDISED = {"log": False, "scale": "standard"}


def raw_rows(lab: Lab, folder: Path, families: Sequence[str] = ()) -> pl.DataFrame:
    """All rows, or the benign ones and those of `families`. Infinities and gaps become the column's median."""
    parts = []
    for file in find_files(folder)[0]:
        with opened(file.path) as stream:
            for found in read_tables(stream, str(file.path), chooser(str(file.path), EXTRA, ["label"])):
                numbers = {name: np.asarray(found.numbers(name), np.float32) for name in (*CORE, *EXTRA)}
                parts.append(
                    pl.DataFrame(numbers).with_columns(family=families_of(found.text("label"), {}, found.name))
                )
    rows = pl.concat(parts).filter(~pl.col("family").is_in([OTHER, UNLABELLED]))
    rows = rows.filter(pl.col("family").is_in([BENIGN, *families])) if families else rows
    finite = [pl.when(pl.col(name).is_finite()).then(name) for name in (*CORE, *EXTRA)]
    rows = rows.with_columns(values.fill_null(values.median()) for values in finite)
    rows = rows.filter(np.random.default_rng(lab.seed).random(rows.height) < lab.settings.rows)
    return rows.with_columns(attack=pl.col("family") != BENIGN, source=pl.lit("published"), weight=1.0)


def eighty_twenty(rows: pl.DataFrame, seed: int) -> tuple[Labelled, Labelled]:
    shuffled = rows[np.random.default_rng(seed).permutation(rows.height)]
    return Labelled(shuffled[rows.height // 5 :]), Labelled(shuffled[: rows.height // 5])


def judged(detector: contract.Detector, rows: Labelled) -> dict[str, Any]:
    """At the papers' threshold of one half."""
    return rates(detector.score(rows.columns) > 0.5, rows)


def rates(flagged: np.ndarray, rows: Labelled) -> dict[str, Any]:
    caught, wrong = int(flagged[rows.attack].sum()), int(flagged[~rows.attack].sum())
    attacks, benign = int(rows.attack.sum()), int((~rows.attack).sum())
    return {
        "recall": caught / attacks,
        "fpr": wrong / benign,
        "f1": 2 * caught / (caught + wrong + attacks),
        "accuracy": (caught + benign - wrong) / len(rows),
        "balanced": (caught / attacks + 1 - wrong / benign) / 2,
        "confusion": {"tp": caught, "fn": attacks - caught, "fp": wrong, "tn": benign - wrong},
    }
