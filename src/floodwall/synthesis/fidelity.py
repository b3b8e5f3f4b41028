"""How like real records generated ones are."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from floodwall.traffic.identities import possible
from floodwall.traffic.schema import Array, Columns


def ks_distance(first: Array, second: Array) -> float:
    """The Kolmogorov-Smirnov statistic: the widest gap between two cumulative distributions."""
    points = np.concatenate([first, second])
    shares = [np.searchsorted(np.sort(values), points, "right") / len(values) for values in (first, second)]
    return float(np.abs(shares[0] - shares[1]).max())


def fidelity_by_column(real: Columns, generated: Columns) -> dict[str, float]:
    return {name: 1 - ks_distance(real[name], generated[name]) for name in generated}


def fidelity(real: Columns, generated: Columns) -> float:
    """Mean over columns of 1 - KS."""
    return float(np.mean(list(fidelity_by_column(real, generated).values())))


def correlation_error(real: Columns, generated: Columns) -> float:
    """Mean difference in rank correlation over pairs of columns, which single columns cannot show."""
    varying = [name for name in generated if np.ptp(real[name]) and np.ptp(generated[name])]
    if len(varying) < 2:
        return 0.0
    first, second = (
        np.corrcoef(pl.DataFrame(side).select(pl.col(varying).rank()).to_numpy().T) for side in (real, generated)
    )
    return float(np.abs(first - second)[np.triu_indices(len(varying), 1)].mean())


def cosine_similarity(real: Columns, generated: Columns, scale_by: Columns) -> float:
    """The mean cosine of each generated row to the real row nearest in angle, standardised by `scale_by`."""

    def directions(columns: Columns) -> Array:
        rows = np.column_stack(
            [(columns[n] - scale_by[n].mean()) / (scale_by[n].std(dtype=float) or 1) for n in generated]
        )
        return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)

    known, asked = directions(real), directions(generated)
    return float(np.mean([(known @ row).max() for row in asked]))


@dataclass(frozen=True)
class Fidelity:
    fidelity: float
    correlation_error: float
    possible_share: float  # of generated rows that satisfy every bound and identity
    by_column: dict[str, float]

    @classmethod
    def of(cls, real: Columns, generated: Columns) -> "Fidelity":
        return cls(
            fidelity(real, generated),
            correlation_error(real, generated),
            float(possible(generated).mean()),
            fidelity_by_column(real, generated),
        )
