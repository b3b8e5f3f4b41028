"""Writing a stream of frames as CSV or Parquet. A file appears whole or not at all."""

import io
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import IO

import polars as pl
import polars.selectors as cs

from floodwall.errors import InputError
from floodwall.files import replacing

STDOUT = Path("-")
FORMULA = r"^([=+\-@\t\r])"


def _as_text(frame: pl.DataFrame) -> pl.DataFrame:
    """Spreadsheets run a cell that starts like a formula, unless a quote comes first."""
    risky = [name for name in frame.select(cs.string()).columns if frame[name].str.contains(FORMULA).any()]
    return frame.with_columns(pl.col(risky).str.replace(FORMULA, "'$1"))


def _alike(frames: Iterator[pl.DataFrame], schema: pl.Schema) -> Iterator[pl.DataFrame]:
    """The files in one archive may differ in their columns."""
    for frame in frames:
        if frame.schema != schema:
            frame = frame.select(
                (pl.col(name) if name in frame.columns else pl.lit(None)).cast(dtype, strict=False).alias(name)
                for name, dtype in schema.items()
            )
        yield frame


def _write_csv(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    for at, frame in enumerate(frames):
        # Through Python, so that a closed pipe raises its usual error.
        _as_text(frame).write_csv(text := io.BytesIO(), include_header=at == 0)
        file.write(text.getbuffer())
        file.flush()


def _write_parquet(frames: Iterable[pl.DataFrame], schema: pl.Schema, file: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    with ParquetWriter(file, pl.DataFrame(schema=schema).to_arrow().schema, use_dictionary=False) as writer:
        for frame in frames:
            writer.write_table(frame.to_arrow())


def write_frames(frames: Iterable[pl.DataFrame], path: Path, inputs: Sequence[Path]) -> None:
    """The first frame sets the columns. Standard output gets CSV."""
    if path != STDOUT and path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{path} must end in .csv or .parquet, or be - for standard output.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is the input. Choose another name or folder for the output.")
    rest = iter(frames)
    if (first := next(rest, None)) is None:  # a pipe that was stopped before its first packet
        raise InputError(f"No record came, so {path} was not written.")
    frames = chain([first], _alike(rest, first.schema))
    if path == STDOUT:
        _write_csv(frames, sys.stdout.buffer)
        return
    with replacing(path) as scratch, scratch.open("wb") as file:
        if path.suffix.lower() == ".csv":
            _write_csv(frames, file)
        else:
            _write_parquet(frames, first.schema, file)
