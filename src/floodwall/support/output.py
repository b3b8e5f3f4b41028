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
SAMPLE_ROWS = 4096
FORMULA = r"^([=+\-@\t\r])"


def _as_text(frame: pl.DataFrame) -> pl.DataFrame:
    """Spreadsheets run a cell that starts like a formula, unless a quote comes first."""
    risky = [name for name in frame.select(cs.string()).columns if frame[name].str.contains(FORMULA).any()]
    return frame.with_columns(pl.col(risky).str.replace(FORMULA, "'$1"))


def _fitted(frame: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """The files in one archive may differ in their columns."""
    columns = {name: pl.col(name) if name in frame.columns else pl.lit(None) for name in schema}
    return frame.select(column.cast(schema[name], strict=False).alias(name) for name, column in columns.items())


def _is_worth_compressing(column: pl.Series) -> bool:
    """Those that would not even halve are also those that take longest."""
    import pyarrow as pa

    plain = b"".join(filter(None, column.head(SAMPLE_ROWS).to_arrow().buffers()))
    return len(column) < SAMPLE_ROWS or 2 * len(pa.compress(plain, "snappy")) < len(plain)


class FrameWriter:
    """The first frame sets the columns."""

    def __init__(self, file: IO[bytes], as_parquet: bool, has_empty_cells: bool, closing: ExitStack) -> None:
        self._file, self._as_parquet, self._has_empty_cells, self._closing = file, as_parquet, has_empty_cells, closing
        self.schema: pl.Schema | None = None
        self.rows = 0

    def _begin_parquet(self, first: pl.DataFrame) -> None:
        import pyarrow as pa
        from pyarrow.parquet import ParquetWriter

        writer = ParquetWriter(
            self._file,
            pa.schema(field.with_nullable(self._has_empty_cells) for field in first.clear().to_arrow().schema),
            compression={column.name: "snappy" if _is_worth_compressing(column) else "none" for column in first},
            use_dictionary=False,
            write_statistics=["time"],  # the one column by which a reader can skip parts of the file
            write_batch_size=1 << 16,
        )
        self._parquet = self._closing.enter_context(writer)

    def _begin(self, first: pl.DataFrame) -> None:
        self.schema = first.schema
        if self._as_parquet:
            self._begin_parquet(first)
        else:
            self._file.write(first.clear().write_csv().encode())

    def write(self, frame: pl.DataFrame) -> None:
        if self.schema is None:
            self._begin(frame)
        elif frame.schema != self.schema:
            frame = _fitted(frame, self.schema)
        self.rows += frame.height
        if self._as_parquet:
            import pyarrow as pa

            self._parquet.write_table(pa.Table.from_arrays(frame.to_arrow().columns, schema=self._parquet.schema))
        else:  # through Python, so that a closed pipe raises its usual error
            _as_text(frame).write_csv(text := io.BytesIO(), include_header=False)
            self._file.write(text.getbuffer())
            self._file.flush()


@contextmanager
def writing_frames(path: Path, inputs: Sequence[Path] = (), has_empty_cells: bool = True) -> Iterator[FrameWriter]:
    """Standard output gets CSV. Parquet is quicker to write if no cell can be empty."""
    if path != STDOUT and path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{path} must end in .csv or .parquet, or be - for standard output.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is the input. Choose another name or folder for the output.")
    with ExitStack() as stack:
        file: IO[bytes] = sys.stdout.buffer
        if path != STDOUT:
            file = stack.enter_context(stack.enter_context(replacing(path)).open("wb"))
        yield (writer := FrameWriter(file, path.suffix.lower() == ".parquet", has_empty_cells, stack))
        if writer.schema is None:  # a pipe that was stopped before its first packet
            raise InputError(f"No record came, so {path} was not written.")
