"""What the stages hand to each other, under build/."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from floodwall.learning.datasets.labelled import Labelled
from floodwall.records.columns import columns_of
from floodwall.records.schema import Columns
from floodwall.support.files import read_as, replacing, write_bytes, write_json
from floodwall.workspace.folder import Workspace

BASELINE = "baseline"


@dataclass(frozen=True)
class Artifacts:
    workspace: Workspace

    def path(self, name: str) -> Path:
        return self.workspace.build / name

    def table(self, name: str) -> pl.DataFrame:
        return pl.read_parquet(self.path(f"{name}.parquet"), glob=False)

    def cases(self, stage: str, schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
        """What `survey` has copied of the operator's word."""
        name = f"survey/{stage}/cases"
        return self.table(name) if self.path(f"{name}.parquet").exists() else pl.DataFrame(schema=dict(schema))

    def write_table(self, name: str, frame: pl.DataFrame) -> None:
        with replacing(self.path(f"{name}.parquet")) as scratch:
            frame.rechunk().write_parquet(scratch)

    def read[T](self, name: str, kind: type[T]) -> T:
        return read_as(self.path(f"{name}.json"), kind)

    def write(self, name: str, value: object) -> None:
        write_json(self.path(f"{name}.json"), value)

    def features(self) -> list[str]:
        """Those selected, best first."""
        return self.read("selected", dict[str, list[str]])["features"]

    def write_graph(self, name: str, graph: bytes) -> None:
        write_bytes(self.path(f"{name}.onnx"), graph)

    def graph(self, name: str) -> bytes:
        return self.path(f"{name}.onnx").read_bytes()

    def split(self, name: str) -> Labelled:
        return Labelled(self.table(f"ingested/{name}"))

    def generated(self, split: str) -> Columns:
        return columns_of(self.table(f"generated/{split}"))
