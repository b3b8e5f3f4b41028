"""Cutting large files into pieces that can be read side by side. The cuts depend on the file alone."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import polars as pl

from floodwall.sources.magic import IPFIX_FILE, NFDUMP, is_capture
from floodwall.sources.streams import head, is_pipe, opened
from floodwall.sources.tables.containers import ARROW, PARQUET, ZIP, reporting_damage
from floodwall.sources.tables.delimited import line_starts
from floodwall.sources.tables.json_lines import JSON_START
from floodwall.sources.tables.table import BATCH_ROWS, Span
from floodwall.support.errors import InputError

Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]  # like `map`, and in order


@dataclass(frozen=True)
class Piece:
    path: Path
    span: Span | None = None  # None is the whole file


def pieces_of(path: Path) -> list[Piece]:
    """Just one, for a file that is small or can only be read from its start."""
    if is_pipe(path) or is_capture(path):
        return [Piece(path)]
    with opened(path) as stream, reporting_damage(str(path)):
        if (
            not stream.seekable()
            or head(stream).startswith((ZIP, *ARROW, IPFIX_FILE, NFDUMP))
            or JSON_START.match(head(stream))
        ):
            cuts = []
        elif head(stream).startswith(PARQUET):
            rows = pl.scan_parquet(stream).select(pl.len()).collect().item()
            cuts = [*range(0, rows, BATCH_ROWS), rows]
        else:
            cuts = line_starts(stream, str(path))
    return [Piece(path, Span(*ends)) for ends in pairwise(cuts)] if len(cuts) > 2 else [Piece(path)]


def _attempt[P: Piece, R](work: Callable[[P], Iterable[R]], piece: P) -> list[R] | None:
    try:
        return list(work(piece))
    except InputError:
        if piece.span:
            return None  # the cut may be to blame; if not, reading on in order meets the error again
        raise


def read_pieces[P: Piece, R](
    work: Callable[[P], Iterable[R]], pieces: Sequence[P], spread: Map
) -> Iterator[tuple[P, R]]:
    """What `work` gives for each piece, in order.

    A cut in text is only a guess: it may fall inside a quoted cell, or after a header that reorders the columns. The
    piece before it finds that out, and from that piece on, the file is read in order on this machine.
    """
    read_in_order: set[Path] = set()
    for piece, results in zip(pieces, spread(partial(_attempt, work), pieces), strict=True):
        if piece.path in read_in_order:
            continue
        if results is None and piece.span:
            read_in_order.add(piece.path)
            results = work(replace(piece, span=Span(piece.span.start, None)))
        yield from ((piece, result) for result in results)
