"""Plain samplers over the same ranks as the GAN works on, to show what the GAN adds."""

import numpy as np
from scipy.special import ndtr, ndtri

from floodwall.records.schema import Array


def gaussian_copula(encoded: Array, rows: int, rng: np.random.Generator) -> Array:
    """Rows in -1..1 whose columns go together as those of `encoded` do, pair by pair."""
    normal = ndtri(((encoded + 1) / 2).clip(1e-6, 1 - 1e-6))
    drawn = rng.multivariate_normal(normal.mean(axis=0), np.cov(normal.T), rows, check_valid="ignore", method="eigh")
    return (2 * ndtr(drawn) - 1).astype(np.float32)


def noise(encoded: Array, rows: int, rng: np.random.Generator) -> Array:
    return rng.uniform(-1, 1, (rows, encoded.shape[1])).astype(np.float32)
