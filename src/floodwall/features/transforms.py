"""From columns to a model's input."""

from collections.abc import Sequence

import numpy as np

from floodwall.traffic.schema import Array, Columns


def matrix(columns: Columns, features: Sequence[str]) -> Array:
    """[rows, features], in float32."""
    return np.ascontiguousarray(np.array([columns[name] for name in features], np.float32).T)


def signed_log(values: Array) -> Array:
    """Counts, sizes and times span many orders of magnitude."""
    return np.sign(values) * np.log1p(np.abs(values))
