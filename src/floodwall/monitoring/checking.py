"""One drift check of a workspace's champion."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from floodwall.monitoring import log
from floodwall.monitoring.drift import Drift, add_overviews, assess
from floodwall.monitoring.window import Reservoir
from floodwall.runtime.bundle import REFERENCE, Bundle
from floodwall.runtime.registry import Registry
from floodwall.runtime.scorer import check_fit
from floodwall.sources.streams import is_pipe, name_of
from floodwall.sources.tables.reader import read_records
from floodwall.support.errors import CorruptBundleError
from floodwall.support.progress import track
from floodwall.workspace.folder import Workspace


@dataclass(frozen=True)
class Sample:
    """What was checked, and when it was logged or its files were last written."""

    subject: str
    oldest: datetime | None = None
    newest: datetime | None = None
    is_served: bool = False


@dataclass(frozen=True)
class Checked:
    drift: Drift
    bundle: Bundle
    sample: Sample


def _sample(subject: str, seconds: Sequence[float], is_served: bool = False) -> Sample:
    ends = (datetime.fromtimestamp(end(seconds), UTC) if seconds else None for end in (min, max))
    return Sample(subject, next(ends), next(ends), is_served)


def _served(workspace: Workspace) -> tuple[pl.DataFrame, Sample]:
    window = log.latest(workspace.traffic, workspace.params.drift.window_rows)
    logged = (window["logged"] / 1e9).to_list() if window.height else []
    return window.drop("logged", strict=False), _sample("served traffic", logged, is_served=True)


def _from_files(workspace: Workspace, bundle: Bundle, files: Sequence[Path]) -> tuple[pl.DataFrame, Sample]:
    params = workspace.params
    reservoir = Reservoir(params.drift.window_rows, params.data.labels, np.random.default_rng(params.seed))
    for file in files:
        for batch in track(read_records(file, bundle.extra, ("protocol", "label")), "Reading", "batch"):
            check_fit(bundle, batch)
            reservoir.offer(batch)
    subject = Path(name_of(files[0])).name + (f" and {len(files) - 1:,} more" if files[1:] else "")
    return reservoir.frame(), _sample(subject, [file.stat().st_mtime for file in files if not is_pipe(file)])


def _reference(registry: Registry, bundle: Bundle) -> pl.DataFrame:
    path = registry.folder(bundle.version) / REFERENCE
    try:
        return pl.read_parquet(path.read_bytes())
    except (FileNotFoundError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise CorruptBundleError(f"{path} is missing or corrupt. Copy it back from build/gated, or retrain.") from error


def check_drift(workspace: Workspace, files: Sequence[Path] = ()) -> Checked:
    """Compare files, or else the latest served traffic, with the champion's reference."""
    params, registry = workspace.params, Registry.of(workspace)
    bundle = registry.champion()
    window, sample = _from_files(workspace, bundle, files) if files else _served(workspace)
    reference = _reference(registry, bundle)
    drift = assess(window, bundle, reference, params.drift, params.gate)
    add_overviews(drift)
    return Checked(drift, bundle, sample)
