"""What the experiments share: their settings, scratch workspaces for Floodwall's own recipe, and result tables."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import polars as pl
from ruamel.yaml import YAML

from floodwall.learning.detectors.shared import contract
from floodwall.learning.detectors.shared.exporting import export
from floodwall.learning.evaluation.figures import Figures
from floodwall.learning.evaluation.thresholds import set_threshold
from floodwall.pipeline.artifacts import Artifacts
from floodwall.pipeline.stages import generate, hybrid, ingest, select
from floodwall.pipeline.stages.evaluate import trial_on
from floodwall.runtime.model import Model
from floodwall.support.errors import InputError
from floodwall.support.files import write_json
from floodwall.support.settings import OpenShare, Strict, load
from floodwall.workspace.folder import Workspace

Table = dict[str, Any]
COLUMNS = ("Published", "Reproduced", "Floodwall's default")


class Settings(Strict):
    seed: int
    rows: OpenShare | Literal[1]
    training: OpenShare | Literal[1]
    overrides: dict[str, dict[str, Any]]


def table(title: str, headings: Sequence[str], rows: Sequence[Sequence[Any]], note: str = "") -> Table:
    return {"title": title, "headings": list(headings), "rows": [list(row) for row in rows], "note": note}


def comparison(title: str, rows: Sequence[Sequence[Any]], note: str = "") -> Table:
    """Each row is a name, then the published, the reproduced and the default figure."""
    return table(title, ("", *COLUMNS), rows, note)


def cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}" if abs(value) >= 2 else f"{value:.4f}"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def markdown(tables: Sequence[Table], level: str = "###") -> str:
    parts = []
    for one in tables:
        lines = [
            one["headings"],
            ["---"] * len(one["headings"]),
            *([cell(value) for value in row] for row in one["rows"]),
        ]
        parts += [f"{level} {one['title']}", one["note"], "\n".join(f"| {' | '.join(line)} |" for line in lines)]
    return "\n\n".join(filter(None, parts)) + "\n"


@dataclass(frozen=True)
class Trained:
    model: Model
    threshold: float
    test: Figures


@dataclass(frozen=True)
class Run(Artifacts):
    """A scratch workspace whose data has been ingested."""

    def harden(self) -> Run:
        for stage in (generate, hybrid):
            stage.run(self.workspace)
        return self

    def train(self, name: str, clean: bool = False, split: str = "test", **changes: Any) -> Trained:
        """As the train and evaluate stages do it, or `clean`, on real rows alone. It needs `harden` first."""
        params, validation = self.workspace.params, self.split("validation")
        rows = self.split("train").frame.with_columns(weight=pl.lit(1.0)) if clean else self.table("hybrid")
        settings = params.baseline if clean and name == "forest" else params.detectors.get(name, {})
        detector = contract.train(name, settings | changes, rows, self.features(), params.seed)
        model = export(detector, validation.columns)[0]
        threshold = set_threshold(model.score(validation.columns), validation, params.threshold)[0]
        return Trained(model, threshold, trial_on(self.workspace, split).run(model.score, threshold))


@dataclass(frozen=True)
class Lab:
    root: Path

    @cached_property
    def settings(self) -> Settings:
        return load(Settings, self.root / "experiments" / "params.yaml")

    @property
    def seed(self) -> int:
        return self.settings.seed

    def scaled(self, length: float) -> int:
        """A published number of steps or trees, for this run."""
        return max(round(length * self.settings.training), 2)

    def data(self, name: str) -> Path:
        if not (path := self.root / "experiments" / "data" / name).exists():
            raise InputError(f"{path} does not exist. docs/results.md says what the data folder must hold.")
        return path

    @contextmanager
    def floodwall(self, source: Path, **sections: Mapping[str, Any]) -> Iterator[Run]:
        """Floodwall's defaults on `source`, with some settings changed."""
        params = YAML(typ="safe").load(self.root / "params.yaml")
        fixed: dict[str, Mapping[str, Any]] = {"data": {"source": str(source)}}
        fixed |= {"context": {"scenarios": 0}, "hybrid": {"applications": 0}}  # so that only `source` teaches it
        for changes in (self.settings.overrides, sections, fixed):
            params |= {name: params[name] | dict(values) for name, values in changes.items()}
        with tempfile.TemporaryDirectory() as folder:
            YAML().dump(params | {"seed": self.seed}, Path(folder, "params.yaml"))
            workspace = Workspace(Path(folder))
            for stage in (ingest, select):
                stage.run(workspace)
            yield Run(workspace)

    def save(self, name: str, title: str, tables: Sequence[Table], charts: Sequence[Mapping[str, Any]] = ()) -> None:
        """`charts` hold the arguments of `floodwall.reports.page.chart`."""
        write_json(
            self.root / "build" / "experiments" / f"{name}.json", {"title": title, "tables": tables, "charts": charts}
        )
