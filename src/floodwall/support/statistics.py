"""Rates with their uncertainty, and the distance between two samples."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Z = 1.96


@dataclass(frozen=True)
class Rate:
    """A share of rows, with its 95% Wilson interval."""

    value: float | None  # None if there are no rows
    low: float
    high: float
    rows: int


def rate(hits: NDArray[Any]) -> Rate:
    return rate_of(int(hits.sum()), len(hits))


def rate_of(hits: int, rows: int) -> Rate:
    if not rows:
        return Rate(None, 0.0, 1.0, 0)
    share = hits / rows
    centre = (share + Z**2 / (2 * rows)) / (1 + Z**2 / rows)
    half = Z * math.sqrt(share * (1 - share) / rows + Z**2 / (4 * rows**2)) / (1 + Z**2 / rows)
    return Rate(share, max(centre - half, 0.0), min(centre + half, 1.0), rows)


def ks_distance(first: NDArray[Any], second: NDArray[Any]) -> float:
    """The Kolmogorov-Smirnov statistic: the widest gap between two cumulative distributions."""
    points = np.concatenate([first, second])
    shares = [np.searchsorted(np.sort(values), points, "right") / len(values) for values in (first, second)]
    return float(np.abs(shares[0] - shares[1]).max())
