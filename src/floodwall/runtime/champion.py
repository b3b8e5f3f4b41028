"""The Python interface: load the champion, and score a frame."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import polars as pl

from floodwall.runtime.bundle import MANIFEST, Bundle
from floodwall.runtime.registry import Registry
from floodwall.runtime.scorer import Judged, judge
from floodwall.sources.tables.reader import chooser, to_batch
from floodwall.sources.tables.table import BATCH_ROWS, Table
from floodwall.workspace.folder import Workspace

if TYPE_CHECKING:
    import pandas as pd

NAME = "The frame"


def _column(frame: Any, at: int) -> pl.Series:
    if isinstance(frame, pl.DataFrame):
        return frame.to_series(at)
    values = frame.iloc[:, at].rename("")
    values = values.sparse.to_dense() if hasattr(values, "sparse") else values
    return pl.Series(values.astype("string") if values.dtype.kind == "O" else values)  # objects may be of any mix


@dataclass(frozen=True, repr=False)
class Champion:
    """One model. It stays the same when another is promoted, and threads may share it."""

    _bundle: Bundle

    @property
    def version(self) -> str:
        return self._bundle.version

    @property
    def threshold(self) -> float:
        """A score above this is an attack."""
        return self._bundle.threshold

    @property
    def simulated(self) -> bool:
        """Whether it was trained on the demo's traffic, and so knows no real network."""
        return self._bundle.simulated

    def __repr__(self) -> str:
        return f"<Champion {self.version}{', trained on simulated data' * self.simulated}>"

    @overload
    def score(self, records: pl.DataFrame, explain: bool = False) -> pl.DataFrame: ...
    @overload
    def score(self, records: pd.DataFrame, explain: bool = False) -> pd.DataFrame: ...
    def score(self, records: Any, explain: bool = False) -> Any:
        """`score`, `verdict` and `reason` for each row, in the same kind of frame and with any pandas index.

        `explain` adds `why` for each attack.
        A bad row gets the verdict `invalid`. A missing column raises `floodwall.InputError`.
        """
        if not isinstance(records, pl.DataFrame) and not (hasattr(records, "iloc") and records.ndim == 2):
            raise TypeError(f"expected a pandas or Polars DataFrame, got {type(records).__name__}")
        headings, extra = tuple(map(str, records.columns)), self._bundle.extra
        wanted = chooser(NAME, extra, ("protocol",))(headings)
        chosen = pl.DataFrame({name: _column(records, at) for name, at in wanted.items()})
        tables = (Table(NAME, headings, part.to_dict()) for part in [*chosen.iter_slices(BATCH_ROWS)] or [chosen])
        verdicts = Judged.joined(
            [judge(self._bundle, to_batch(table, extra), explain=explain) for table in tables]
        ).frame()
        return verdicts if isinstance(records, pl.DataFrame) else verdicts.to_pandas().set_axis(records.index)


def load(where: str | PathLike[str] = ".") -> Champion:
    """The champion of the workspace that holds `where`, or the bundle in that folder."""
    (folder := Path(where).expanduser()).stat()  # a misspelt folder must not fall back on the workspace above it
    return Champion(
        Bundle.open(folder) if (folder / MANIFEST).exists() else Registry.of(Workspace.find(folder)).champion()
    )
