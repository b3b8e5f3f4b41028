"""Reading the training files, piece by piece, into rows on disk."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from floodwall.errors import InputError
from floodwall.operations.cluster import spread
from floodwall.params import DataParams
from floodwall.progress import track
from floodwall.traffic.intake import Tally, trainable
from floodwall.traffic.labels import UNLABELLED
from floodwall.traffic.magic import is_capture
from floodwall.traffic.merging import spill
from floodwall.traffic.pieces import spans_of
from floodwall.traffic.reader import Batch, read_records, require_rows
from floodwall.traffic.rules import Rules, require_use
from floodwall.traffic.schema import CONTEXT
from floodwall.traffic.sources import RULES, DataFile
from floodwall.traffic.table import Span


@dataclass(frozen=True)
class Piece:
    file: DataFile
    rules: Rules
    span: Span
    stem: Path  # what its files on disk begin with


@dataclass(frozen=True)
class Intake:
    tallies: dict[DataFile, Tally]
    spilled: list[Path]
    windows: pl.DataFrame  # the victim model's rows, from the captures


def _batches(piece: Piece, params: DataParams) -> Iterator[Batch]:
    path = piece.file.path
    if not is_capture(path):
        return read_records(path, params.extra, CONTEXT if piece.rules.rules else ("protocol", "label"), piece.span)
    if params.extra:
        raise InputError(f"{path} is a capture, which gives only the core columns. Empty data.extra_columns.")
    from floodwall.traffic.metering import read_capture  # Numba takes a second to load

    return read_capture(path)


def _take(params: DataParams, piece: Piece) -> tuple[Tally, list[Path], pl.DataFrame | None]:
    file, tally, stems = piece.file, Tally(), list[Path]()
    held_out = any(map(file.matches, params.hold_out))
    for rows in trainable(_batches(piece, params), params.labels, piece.rules, tally):
        stems.append(Path(f"{piece.stem}-{len(stems)}"))
        spill(rows.with_columns(source=pl.lit(file.source), held_out=held_out), stems[-1])
    if held_out or not is_capture(file.path):
        return tally, stems, None
    from floodwall.incidents.training import captured_rows

    return tally, stems, captured_rows(file.path, piece.rules, params.labels).with_columns(file=pl.lit(str(file.name)))


def _check(file: DataFile, tally: Tally, params: DataParams) -> None:
    broken, rows = tally.rejected.total(), tally.rejected.total() + tally.labels.total()
    require_rows(rows, file.path)
    if broken > max(params.max_broken_share * rows, 1):  # one is allowed: files often end mid-row
        reason, count = tally.rejected.most_common(1)[0]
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
    spans = {file: [None] if rules[file].timed else spans_of(file.path) for file in rules}
    pieces = [
        Piece(file, rules[file], span, folder / f"{number}-{at}")
        for number, file in enumerate(rules)
        for at, span in enumerate(spans[file])
    ]
    tallies, spilled, windows = dict.fromkeys(rules, Tally()), [], [pl.DataFrame(schema={"file": pl.String})]
    taken = track(spread(scheduler, partial(_take, params), pieces), "Reading", "piece", len(pieces))
    for piece, (tally, stems, captured) in zip(pieces, taken, strict=True):
        tallies[piece.file] += tally
        spilled += stems
        if captured is not None:
            windows.append(captured)
        if piece.span == spans[piece.file][-1]:
            _check(piece.file, tallies[piece.file], params)
    require_use(rules, {file: tally.ruled for file, tally in tallies.items()})
    return Intake(tallies, spilled, pl.concat(windows, how="diagonal"))
