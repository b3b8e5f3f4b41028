"""Reading the training files, piece by piece, into rows on disk."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from uuid import uuid4

import polars as pl

from floodwall.learning.datasets.intake import Tally, trainable
from floodwall.learning.datasets.merging import spill
from floodwall.learning.datasets.rules import Rules, require_use
from floodwall.records.labels import UNLABELLED
from floodwall.records.schema import CONTEXT
from floodwall.sources.folders import RULES, DataFile
from floodwall.sources.magic import holds_packets
from floodwall.sources.tables.logs import SKIPPED
from floodwall.sources.tables.pieces import Piece, pieces_of, read_pieces
from floodwall.sources.tables.reader import NO_ADDRESSES, NO_TRAFFIC, Batch, read_records, require_rows
from floodwall.support.cluster import spread
from floodwall.support.errors import InputError
from floodwall.support.progress import track
from floodwall.workspace.params import DataParams


@dataclass(frozen=True, kw_only=True)
class LabelledPiece(Piece):
    file: DataFile
    rules: Rules


@dataclass(frozen=True)
class Taken:
    """What one piece gave."""

    tally: Tally
    spilled: list[Path]


@dataclass(frozen=True)
class Intake:
    tallies: dict[DataFile, Tally]
    spilled: list[Path]


def _batches(piece: Piece, rules: Rules, params: DataParams) -> Iterator[Batch]:
    if not holds_packets(piece.path):
        return read_records(piece.path, params.extra, CONTEXT if rules.rules else ("protocol", "label"), piece.span)
    if params.extra:
        raise InputError(f"{piece.path} is a capture, which gives only the core columns. Empty data.extra_columns.")
    from floodwall.sources.packets.metering import read_capture  # Numba takes a second to load

    return read_capture(piece.path)


def _take(params: DataParams, folder: Path, piece: LabelledPiece) -> Iterator[Taken]:
    file, tally, stems = piece.file, Tally(), list[Path]()
    held_out = any(map(file.matches, params.hold_out))
    for rows in trainable(_batches(piece, piece.rules, params), params.labels, piece.rules, tally):
        stems.append(folder / uuid4().hex)  # a piece may be read twice, even at once
        spill(rows.with_columns(source=pl.lit(file.source), held_out=held_out), stems[-1])
    yield Taken(tally, stems)


def _check(file: DataFile, tally: Tally, params: DataParams) -> None:
    rows = tally.rejected.total() + tally.labels.total()
    faults = Counter(
        {reason: count for reason, count in tally.rejected.items() if reason not in (NO_TRAFFIC, NO_ADDRESSES, SKIPPED)}
    )
    broken = faults.total()
    require_rows(rows, file.path)
    if broken > max(params.max_broken_share * rows, 1):  # one is allowed: files often end mid-row
        reason, count = faults.most_common(1)[0]
        raise InputError(
            f"{file.path}: {broken:,} of {rows:,} rows are broken, most often because {reason} ({count:,}). "
            f"Mend the file, or raise data.max_broken_share from {params.max_broken_share}."
        )
    if set(tally.families(params.labels)) == {UNLABELLED}:
        raise InputError(
            f"{file.path} has no labels. Add a Label column or a rule in {RULES}, or put it in a folder called benign."
        )


def take_in(rules: Mapping[DataFile, Rules], params: DataParams, folder: Path, scheduler: str | None) -> Intake:
    """Spill every file's trainable rows into `folder`."""
    # Which way round a file's dates are may show only in its later rows, so one that is labelled by time stays whole.
    pieces = [
        LabelledPiece(piece.path, piece.span, file=file, rules=rules[file])
        for file in rules
        for piece in ([Piece(file.path)] if rules[file].timed else pieces_of(file.path))
    ]
    tallies, spilled = dict.fromkeys(rules, Tally()), []
    results = read_pieces(partial(_take, params, folder), pieces, partial(spread, scheduler))
    for file, of_file in groupby(track(results, "Reading", "piece", len(pieces)), lambda result: result[0].file):
        for _, taken in of_file:
            tallies[file] += taken.tally
            spilled += taken.spilled
        _check(file, tallies[file], params)
    require_use(rules, {file: tally.ruled for file, tally in tallies.items()})
    return Intake(tallies, spilled)
