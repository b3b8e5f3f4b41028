"""The contract: a detector's module has a `Settings` class and `fit(examples, settings, seed) -> Fitted`."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np
import onnx
import polars as pl
from pydantic import PositiveInt

from floodwall.learning.detectors import require_known
from floodwall.learning.evasion.mining import Miner
from floodwall.learning.features.graphs import chain
from floodwall.learning.features.prepare import PrepareSettings, fit_preparation
from floodwall.records.columns import columns_of, matrix
from floodwall.records.schema import Array, Columns
from floodwall.support.progress import say
from floodwall.support.settings import checked


class DetectorSettings(PrepareSettings):
    max_rows: PositiveInt | None = None  # train on a sample of this size, for methods that cannot scale


@dataclass(frozen=True)
class Examples:
    x: Array  # [rows, inputs], prepared, float32
    attack: Array
    weight: Array
    frame: pl.DataFrame  # the same rows before preparation
    features: Sequence[str]  # which are the inputs, unless there is a PCA
    mine: Callable[[Callable[[Array], Array]], Array] | None = None  # from a scoring of inputs to inputs that evade it


@dataclass(frozen=True)
class Namer:
    """For a detector that can also say which attack a record is."""

    families: list[str]
    export: Callable[[], onnx.ModelProto]  # a graph from the same inputs to a position in `families`


@dataclass(frozen=True)
class Fitted:
    score: Callable[[Array], Array]  # from [rows, inputs] to [rows] in 0..1
    export: Callable[[], onnx.ModelProto]  # the same function, as a graph
    notes: dict[str, Any] = field(default_factory=dict)  # for the manifest
    namer: Namer | None = None


@dataclass(frozen=True)
class Detector:
    """A fitted model with its preparation, from columns to scores."""

    features: Sequence[str]
    fitted: Fitted

    def score(self, columns: Columns) -> Array:
        return self.fitted.score(matrix(columns, self.features))


def module_of(name: str) -> ModuleType:
    require_known(name)
    return importlib.import_module(f"floodwall.learning.detectors.{name}")


def train(name: str, values: Mapping[str, Any], rows: pl.DataFrame, features: Sequence[str], seed: int) -> Detector:
    """Fit the named detector on rows that have `attack` and `weight` columns."""
    module = module_of(name)
    settings = checked(module.Settings, values, "params.yaml", ("detectors", name))
    notes: dict[str, Any] = {"settings": settings.model_dump(), "rows_offered": rows.height}
    if settings.max_rows and rows.height > settings.max_rows:
        say(f"{name} trains on a sample of {settings.max_rows:,} of {rows.height:,} rows")
        rows = _sample(rows, settings.max_rows, seed)

    x = matrix(columns_of(rows), features)
    prepare = fit_preparation(x, settings)
    miner = Miner(rows, seed) if "origin" in rows.columns else None  # a set that has not been hardened stays so

    def mine(score: Callable[[Array], Array]) -> Array:
        assert miner
        return prepare(matrix(miner.evasions(lambda columns: score(prepare(matrix(columns, features)))), features))

    examples = Examples(
        prepare(x), rows["attack"].to_numpy(), rows["weight"].to_numpy(), rows, features, mine if miner else None
    )
    inner: Fitted = module.fit(examples, settings, seed)
    notes |= {"rows_trained": rows.height, "explained_variance": prepare.explained, **inner.notes}

    def prepared(export: Callable[[], onnx.ModelProto]) -> Callable[[], onnx.ModelProto]:
        return lambda: chain(prepare.to_onnx(), export())

    namer = inner.namer and Namer(inner.namer.families, prepared(inner.namer.export))
    whole = Fitted(lambda raw: inner.score(prepare(raw)), prepared(inner.export), notes, namer)
    return Detector(features, whole)


def _sample(rows: pl.DataFrame, most: int, seed: int) -> pl.DataFrame:
    """Up to half for each class, so that the rarer one stays whole. Each class keeps its total weight."""
    rng, attack = np.random.default_rng(seed), rows["attack"].to_numpy()
    rarer, commoner = sorted((np.flatnonzero(attack), np.flatnonzero(~attack)), key=len)
    rarer = rng.permutation(rarer)[: most // 2]
    kept = np.sort(np.concatenate([rarer, rng.permutation(commoner)[: most - len(rarer)]]))
    share = pl.col("weight") / pl.col("weight").sum().over("attack")
    totals = rows.with_columns(total=pl.col("weight").sum().over("attack") * most / rows.height)
    return totals[kept].with_columns(weight=share * pl.col("total")).drop("total")
