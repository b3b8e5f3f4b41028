"""Writing a stream of frames as CSV or Parquet. A file appears whole or not at all."""

import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import polars as pl
import polars.selectors as cs

from floodwall.support.errors import InputError
from floodwall.support.files import replacing

STDOUT = Path("-")
FORMULA = r"^([=+\-@\t\r])"


def _as_text(frame: pl.DataFrame) -> pl.DataFrame:
    """Spreadsheets run a cell that starts like a formula, unless a quote comes first."""
    risky = [name for name in frame.select(cs.string()).columns if frame[name].str.contains(FORMULA).any()]
    return frame.with_columns(pl.col(risky).str.replace(FORMULA, "'$1"))


def _fitted(frame: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """The files in one archive may differ in their columns."""
    columns = {name: pl.col(name) if name in frame.columns else pl.lit(None) for name in schema}
    return frame.select(column.cast(schema[name], strict=False).alias(name) for name, column in columns.items())


class FrameWriter:
    """The first frame sets the columns."""

    def __init__(self, file: IO[bytes], as_parquet: bool, closing: ExitStack) -> None:
        self._file, self._as_parquet, self._closing = file, as_parquet, closing
        self.schema: pl.Schema | None = None
        self.rows = 0

    def _begin(self, empty: pl.DataFrame) -> None:
        self.schema = empty.schema
        if self._as_parquet:
            from pyarrow.parquet import ParquetWriter

            writer = ParquetWriter(self._file, empty.to_arrow().schema, use_dictionary=False)
            self._parquet = self._closing.enter_context(writer)
        else:
            self._file.write(empty.write_csv().encode())

    def write(self, frame: pl.DataFrame) -> None:
        if self.schema is None:
            self._begin(frame.clear())
        elif frame.schema != self.schema:
            frame = _fitted(frame, self.schema)
        self.rows += frame.height
        if self._as_parquet:
            self._parquet.write_table(frame.to_arrow())
        else:  # through Python, so that a closed pipe raises its usual error
            _as_text(frame).write_csv(text := io.BytesIO(), include_header=False)
            self._file.write(text.getbuffer())
            self._file.flush()


@contextmanager
def writing_frames(path: Path, inputs: Sequence[Path] = ()) -> Iterator[FrameWriter]:
    """Standard output gets CSV."""
    if path != STDOUT and path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{path} must end in .csv or .parquet, or be - for standard output.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is the input. Choose another name or folder for the output.")
    with ExitStack() as stack:
        file: IO[bytes] = sys.stdout.buffer
        if path != STDOUT:
            file = stack.enter_context(stack.enter_context(replacing(path)).open("wb"))
        yield (writer := FrameWriter(file, path.suffix.lower() == ".parquet", stack))
        if writer.schema is None:  # a pipe that was stopped before its first packet
            raise InputError(f"No record came, so {path} was not written.")
