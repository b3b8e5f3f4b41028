"""Measures that the papers report, and that the pipeline has no use for."""

from collections.abc import Sequence

import numpy as np
import psutil
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import cross_val_score

from floodwall.records.columns import signed_log
from floodwall.records.schema import Array, Columns
from floodwall.runtime.model import CHUNK_ROWS, Model


def resident_megabytes(graph: bytes, features: Sequence[str]) -> float:
    """What loading a model and scoring one chunk adds to this process, which should be a fresh one."""
    before = psutil.Process().memory_info().rss
    model = Model(graph, features)
    model.score(dict.fromkeys(features, np.ones(CHUNK_ROWS, np.float32)))
    return (psutil.Process().memory_info().rss - before) / 1e6


def cosine_similarity(real: Columns, generated: Columns, scale_by: Columns) -> float:
    """The mean cosine of each generated row to the real row nearest in angle, standardised by `scale_by`."""

    def directions(columns: Columns) -> Array:
        rows = np.column_stack(
            [(columns[n] - scale_by[n].mean()) / (scale_by[n].std(dtype=float) or 1) for n in generated]
        )
        return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)

    known, asked = directions(real), directions(generated)
    return float(np.mean([(known @ row).max() for row in asked]))


def recoverable(seen: Array, sensitive: Columns, seed: int) -> float:
    """How much of the attributes' variance a fresh probe explains from `seen`, on rows that it was not fitted to."""
    probe = HistGradientBoostingRegressor(max_iter=50, random_state=seed)
    order = np.random.default_rng(seed).permutation(len(seen))
    explained = [
        max(cross_val_score(probe, seen[order], signed_log(values[order]), cv=2).mean(), 0)
        for values in sensitive.values()
        if np.ptp(values)
    ]
    return float(np.mean(explained)) if explained else 0.0
