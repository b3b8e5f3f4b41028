"""One run of `floodwall score`: files in, a verdict for each row out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path

import polars as pl

from floodwall.records.schema import COLUMNS, CONTEXT
from floodwall.runtime.bundle import Bundle
from floodwall.runtime.registry import Registry
from floodwall.runtime.scorer import judge
from floodwall.sources.tables.pieces import Piece, pieces_of, read_pieces
from floodwall.sources.tables.reader import read_records, require_rows
from floodwall.support.cluster import spread
from floodwall.support.output import writing_frames
from floodwall.support.progress import track
from floodwall.workspace.folder import Workspace

CARRIED = tuple(name for name in CONTEXT if name not in ("label", "handshake"))


def _frames(bundle: Bundle, piece: Piece) -> Iterator[pl.DataFrame]:
    alone = not (piece.span and piece.span.end)  # no other piece is being scored beside it
    for batch in read_records(piece.path, bundle.extra, CARRIED, piece.span):
        yield judge(bundle, batch, parallel=alone).frame().hstack(batch.context.drop("label", strict=False))


@lru_cache(maxsize=1)
def _opened(folder: Path) -> Bundle:
    folder.stat()  # a worker that cannot see it must not call it corrupt
    return Bundle.open(folder)


def _frames_by(folder: Path, piece: Piece) -> Iterator[pl.DataFrame]:
    return _frames(_opened(folder), piece)


def _scored(workspace: Workspace, bundle: Bundle, path: Path) -> Iterator[pl.DataFrame]:
    """One file's verdicts, numbered from 0."""
    if len(pieces := pieces_of(path)) == 1:
        frames = _frames(bundle, pieces[0])
    else:
        work = partial(_frames_by, Registry.of(workspace).folder(bundle.version))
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


def score_files(workspace: Workspace, bundle: Bundle, paths: Sequence[Path], output: Path, named: bool) -> Counter[str]:
    """Return how many rows got each verdict. If `named`, each row says which file it is from."""
    counts: Counter[str] = Counter()

    with writing_frames(output, paths) as writer:
        for path in paths:
            for frame in _scored(workspace, bundle, path):
                counts.update(dict(frame["verdict"].value_counts().rows()))
                writer.write(_among_others(frame, path) if named else frame)
    return counts
