"""One run of `floodwall score`: files in, a verdict for each row out."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from threading import Lock

import polars as pl

from floodwall.records.schema import COLUMNS, DETAILS
from floodwall.runtime.bundle import Bundle
from floodwall.runtime.registry import Registry
from floodwall.runtime.scorer import judge
from floodwall.sources.tables.pieces import Piece, pieces_of, read_pieces
from floodwall.sources.tables.reader import Batch, read_records, require_rows
from floodwall.support.cluster import spread
from floodwall.support.output import writing_frames
from floodwall.support.progress import track
from floodwall.workspace.folder import Workspace

CARRIED = tuple(name for name in DETAILS if name not in ("label", "handshake"))
_OPENING = Lock()  # or each thread would open a bundle of its own

Situate = Callable[[Path], Iterator[Batch] | None]  # a whole stream's records with their context, or None for a table


def _verdicts(bundle: Bundle, batches: Iterator[Batch], explain: bool, parallel: bool) -> Iterator[pl.DataFrame]:
    for batch in batches:
        yield (
            judge(bundle, batch, parallel, explain)
            .frame()
            .hstack(batch.details.drop("label", "handshake", strict=False))
        )


def _frames(bundle: Bundle, explain: bool, piece: Piece) -> Iterator[pl.DataFrame]:
    alone = not (piece.span and piece.span.end)  # no other piece is being scored beside it
    return _verdicts(bundle, read_records(piece.path, bundle.extra, CARRIED, piece.span), explain, alone)


@lru_cache(maxsize=1)
def _opened(folder: Path) -> Bundle:
    folder.stat()  # a worker that cannot see it must not call it corrupt
    (bundle := Bundle.open(folder)).model.expect_many_rows()
    return bundle


def _frames_by(folder: Path, explain: bool, piece: Piece) -> Iterator[pl.DataFrame]:
    with _OPENING:
        bundle = _opened(folder)
    return _frames(bundle, explain, piece)


def _scored(
    workspace: Workspace, bundle: Bundle, path: Path, situate: Situate, explain: bool
) -> Iterator[pl.DataFrame]:
    """One file's verdicts, numbered from 0."""
    if batches := situate(path):
        frames = _verdicts(bundle, batches, explain, parallel=True)
    elif len(pieces := pieces_of(path)) == 1:
        frames = _frames(bundle, explain, pieces[0])
    else:
        work = partial(_frames_by, Registry.of(workspace).folder(bundle.version), explain)
        pieces = [Piece(path.absolute(), piece.span) for piece in pieces]
        frames = (frame for _, frame in read_pieces(work, pieces, partial(spread, workspace.params.dask.scheduler)))
    rows = 0
    for frame in track(frames, "Scoring", "batch"):
        yield frame.with_row_index("row", rows)
        rows += frame.height
    require_rows(rows, path)


def _among_others(frame: pl.DataFrame, path: Path) -> pl.DataFrame:
    """With its file's name, and with every carried column, since a later file may have one that this lacks."""
    carried = [
        (pl.col(name) if name in frame.columns else pl.lit(None))
        .cast(pl.String if COLUMNS[name].unit == "text" else pl.Int32)
        .alias(name)
        for name in CARRIED
    ]
    return frame.select(pl.lit(str(path)).alias("file"), pl.exclude(CARRIED), *carried)


def score_files(
    workspace: Workspace,
    bundle: Bundle,
    paths: Sequence[Path],
    output: Path,
    named: bool,
    situate: Situate,
    explain: bool,
) -> Counter[str]:
    """Return how many rows got each verdict. If `named`, each row says which file it is from."""
    counts: Counter[str] = Counter()

    with writing_frames(output, paths) as writer:
        for path in paths:
            for frame in _scored(workspace, bundle, path, situate, explain):
                counts.update(dict(frame["verdict"].value_counts().rows()))
                writer.write(_among_others(frame, path) if named else frame)
    return counts
