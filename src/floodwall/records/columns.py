"""Records as named arrays, and as a model's input."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from floodwall.records.schema import COLUMNS, DETAILS, WITH_CONTEXT, Array, Columns

# Labelled records with their context, as the context model trains on them.
SITUATED = dict.fromkeys(WITH_CONTEXT, pl.Float32()) | dict.fromkeys(("family", "source", "split"), pl.String())


def columns_of(frame: pl.DataFrame) -> Columns:
    """A frame's feature columns, as arrays."""
    return {name: frame[name].to_numpy() for name in frame.columns if name in COLUMNS and name not in DETAILS}


def take(columns: Columns, rows: Array | slice) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def join(parts: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def size(columns: Columns) -> int:
    return len(next(iter(columns.values())))


def matrix(columns: Columns, features: Sequence[str]) -> Array:
    """[rows, features], in float32."""
    return np.ascontiguousarray(np.array([columns[name] for name in features], np.float32).T)


def signed_log(values: Array) -> Array:
    """Counts, sizes and times span many orders of magnitude."""
    return np.sign(values) * np.log1p(np.abs(values))
