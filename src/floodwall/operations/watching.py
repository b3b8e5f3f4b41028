"""One drift check of a workspace's champion."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from floodwall.errors import CorruptBundleError
from floodwall.monitoring import log
from floodwall.monitoring.drift import assess
from floodwall.monitoring.window import Reservoir
from floodwall.progress import track
from floodwall.reports.drift import publish
from floodwall.runtime.bundle import REFERENCE
from floodwall.runtime.scorer import check_meter
from floodwall.traffic.reader import read_records
from floodwall.workspace import Workspace


def check_drift(workspace: Workspace, file: Path | None = None) -> dict[str, Any]:
    """Compare a file, or else the latest served traffic, with the champion's reference, and write the report."""
    params, bundle = workspace.params, workspace.registry.champion()
    if file:
        sample = Reservoir(params.drift.window_rows, params.data.labels, np.random.default_rng(params.seed))
        for batch in track(read_records(file, bundle.extra, ("protocol", "label")), "Reading", "batch"):
            check_meter(bundle, batch)
            sample.offer(batch)
        window = sample.frame()
    else:
        window = log.latest(workspace.traffic, params.drift.window_rows)

    path = workspace.registry.folder(bundle.version) / REFERENCE
    try:
        reference = pl.read_parquet(path.read_bytes())
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise CorruptBundleError(f"{path} is missing or corrupt. Copy it back from build/gated, or retrain.") from error
    drift = assess(window, bundle, reference, params.drift, params.gate)
    return publish(drift, bundle, params.drift, file.name if file else "served traffic", workspace.reports / "drift")
