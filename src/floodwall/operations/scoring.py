"""One run of `floodwall score`: a file in, a verdict for each row out."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path

import polars as pl

from floodwall.operations.cluster import spread
from floodwall.progress import track
from floodwall.runtime.bundle import Bundle
from floodwall.runtime.output import write_frames
from floodwall.runtime.scorer import judge
from floodwall.traffic.pieces import spans_of
from floodwall.traffic.reader import read_records, require_rows
from floodwall.traffic.schema import CONTEXT
from floodwall.traffic.table import Span
from floodwall.workspace import Workspace

CARRIED = tuple(name for name in CONTEXT if name not in ("label", "handshake"))


def _frames(bundle: Bundle, path: Path, span: Span) -> Iterator[pl.DataFrame]:
    for batch in read_records(path, bundle.extra, CARRIED, span):
        yield judge(bundle, batch, parallel=span is None).frame().hstack(batch.context)


@lru_cache(maxsize=1)
def _opened(folder: Path) -> Bundle:
    folder.stat()  # a worker that cannot see it must not call it corrupt
    return Bundle.open(folder)


def _piece(folder: Path, path: Path, span: Span) -> list[pl.DataFrame]:
    return list(_frames(_opened(folder), path, span))


def score_file(workspace: Workspace, bundle: Bundle, path: Path, output: Path) -> Counter[str]:
    """Return how many rows got each verdict."""
    counts: Counter[str] = Counter()

    def numbered() -> Iterator[pl.DataFrame]:
        if len(spans := spans_of(path)) == 1:
            frames = iter(track(_frames(bundle, path, None), "Scoring", "batch"))
        else:
            work = partial(_piece, workspace.registry.folder(bundle.version), path.absolute())
            pieces = spread(workspace.params.dask.scheduler, work, spans)
            frames = chain.from_iterable(track(pieces, "Scoring", "piece", len(spans)))
        for frame in frames:
            yield frame.with_row_index("row", counts.total())
            counts.update(dict(frame["verdict"].value_counts().rows()))
        require_rows(counts.total(), path)

    write_frames(numbered(), output, path)
    return counts
