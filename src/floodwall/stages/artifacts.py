"""What the stages hand to each other, under build/."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from floodwall.files import read_json, replacing, write_bytes, write_json
from floodwall.traffic.dataset import Labelled
from floodwall.traffic.reader import columns_of
from floodwall.traffic.schema import Columns
from floodwall.workspace import Workspace

BASELINE = "baseline"


@dataclass(frozen=True)
class Artifacts:
    workspace: Workspace

    def path(self, name: str) -> Path:
        return self.workspace.build / name

    def table(self, name: str) -> pl.DataFrame:
        return pl.read_parquet(self.path(f"{name}.parquet"), glob=False)

    def write_table(self, name: str, frame: pl.DataFrame) -> None:
        with replacing(self.path(f"{name}.parquet")) as scratch:
            frame.rechunk().write_parquet(scratch)

    def facts(self, name: str) -> Any:
        return read_json(self.path(f"{name}.json"))

    def write_facts(self, name: str, value: Any) -> None:
        write_json(self.path(f"{name}.json"), value)

    def write_graph(self, name: str, graph: bytes) -> None:
        write_bytes(self.path(f"{name}.onnx"), graph)

    def graph(self, name: str) -> bytes:
        return self.path(f"{name}.onnx").read_bytes()

    def split(self, name: str) -> Labelled:
        return Labelled(self.table(f"ingested/{name}"))

    def generated(self, split: str) -> Columns:
        return columns_of(self.table(f"generated/{split}"))
