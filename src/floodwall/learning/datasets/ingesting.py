"""Reading the training files, piece by piece, into rows on disk."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from uuid import uuid4

import polars as pl

from floodwall.learning.datasets import situated
from floodwall.learning.datasets.intake import Tally, trainable
from floodwall.learning.datasets.merging import spill
from floodwall.learning.datasets.rules import Rules, require_use
from floodwall.records.labels import UNLABELLED
from floodwall.records.schema import DETAILS
from floodwall.sources.folders import RULES, DataFile, holds_flows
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
    situated: pl.DataFrame  # a sample of its rows that have context


@dataclass(frozen=True)
class Intake:
    tallies: dict[DataFile, Tally]
    spilled: list[Path]
    situated: pl.DataFrame
    in_context: set[str]  # the sources all of whose files have context


def _batches(piece: Piece, rules: Rules, params: DataParams) -> Iterator[Batch]:
    is_packets = holds_packets(piece.path)
    records = read_records(piece.path, params.extra, DETAILS if rules.rules else ("protocol", "label"), piece.span)
    if not is_packets and not holds_flows(piece.path):
        return records
    from floodwall.detection.capture_records import read_capture
    from floodwall.detection.exporters import ExporterSettings
    from floodwall.detection.flow_context import context_of_flows, with_context  # Numba takes a second to load

    if not is_packets:
        return with_context(records, context_of_flows([piece.path], ExporterSettings(), None))
    if params.extra:
        raise InputError(f"{piece.path} is a capture, which gives only the core columns. Empty data.extra_columns.")
    return read_capture(piece.path)


def _take(params: DataParams, folder: Path, piece: LabelledPiece) -> Iterator[Taken]:
    file, tally, stems, sample = piece.file, Tally(), list[Path](), situated.Sample()
    held_out = any(map(file.matches, params.hold_out))
    for rows in trainable(_batches(piece, piece.rules, params), params.labels, piece.rules, tally, sample):
        stems.append(folder / uuid4().hex)  # a piece may be read twice, even at once
        spill(rows.with_columns(source=pl.lit(file.source), held_out=held_out), stems[-1])
    yield Taken(tally, stems, sample.rows)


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
    # So does a log, whose context comes from all of it.
    pieces = [
        LabelledPiece(piece.path, piece.span, file=file, rules=rules[file])
        for file in rules
        for piece in ([Piece(file.path)] if rules[file].timed or holds_flows(file.path) else pieces_of(file.path))
    ]
    tallies, spilled = dict.fromkeys(rules, Tally()), []
    samples: dict[DataFile, list[pl.DataFrame]] = {file: [] for file in rules}
    results = read_pieces(partial(_take, params, folder), pieces, partial(spread, scheduler))
    for file, of_file in groupby(track(results, "Reading", "piece", len(pieces)), lambda result: result[0].file):
        for _, taken in of_file:
            tallies[file] += taken.tally
            spilled += taken.spilled
            samples[file].append(taken.situated)
        _check(file, tallies[file], params)
    require_use(rules, {file: tally.ruled for file, tally in tallies.items()})
    without = {file.source for file, parts in samples.items() if not any(map(len, parts))}
    return Intake(tallies, spilled, situated.split(samples, params), {file.source for file in rules} - without)
