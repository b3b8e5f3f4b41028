"""Writing a stream of frames as CSV or Parquet, whole or not at all."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import polars as pl
import polars.selectors as cs

from floodwall.errors import InputError
from floodwall.files import replacing

FORMULA = r"^([=+\-@\t\r])"


def _as_text(frame: pl.DataFrame) -> pl.DataFrame:
    """Spreadsheets run a cell that starts like a formula, unless a quote comes first."""
    risky = [name for name in frame.select(cs.string()).columns if frame[name].str.contains(FORMULA).any()]
    return frame.with_columns(pl.col(risky).str.replace(FORMULA, "'$1"))


def write_frames(frames: Iterable[pl.DataFrame], path: Path, source: Path) -> None:
    """The first frame sets the columns."""
    kind = path.suffix.lower()
    if kind not in (".csv", ".parquet"):
        raise InputError(f"{path} must end in .csv or .parquet.")
    if path.exists() and source.exists() and path.samefile(source):
        raise InputError(f"{path} is the input. Choose another name for the output.")
    with replacing(path) as scratch, scratch.open("wb") as file, ExitStack() as closing:
        schema, writer = None, None
        for frame in frames:
            first, schema = schema is None, schema or frame.schema
            if frame.schema != schema:  # the files in one archive may differ
                frame = frame.select(
                    (pl.col(name) if name in frame.columns else pl.lit(None)).cast(dtype, strict=False).alias(name)
                    for name, dtype in schema.items()
                )
            if kind == ".csv":
                _as_text(frame).write_csv(file, include_header=first)
            else:
                from pyarrow.parquet import ParquetWriter

                table = frame.to_arrow()
                writer = writer or closing.enter_context(ParquetWriter(file, table.schema, use_dictionary=False))
                writer.write_table(table)
        if schema is None:  # a pipe that was stopped before its first packet
            raise InputError(f"No record came, so {path} was not written.")
