"""Why a record was flagged: the features that do most to raise its score above an ordinary record's.

Each feature's part is its Shapley value, estimated from a few fixed orders in which the ordinary values give way.
"""

from collections.abc import Mapping

import numpy as np
import polars as pl

from floodwall.records.columns import matrix, take
from floodwall.records.schema import Array, Columns, title_of
from floodwall.records.vectors import Kind
from floodwall.runtime.bundle import Bundle
from floodwall.runtime.model import Model
from floodwall.support.errors import InputError

ORDERS, NAMED = 2, 3  # each order is also taken backwards
PART_ROWS = 2000


def _parts(model: Model, rows: Array, usual: Array) -> Array:
    """[rows, features]."""
    rng, count, parts = np.random.default_rng(0), len(usual), np.zeros(rows.shape)
    orders = [rng.permutation(count) for _ in range(ORDERS)]
    for order in (*orders, *(one[::-1] for one in orders)):
        is_own = np.argsort(order) < np.arange(count + 1)[:, None]  # [steps, features]
        mixed = np.where(is_own, rows[:, None], usual).reshape(-1, count)
        scores = model.score(dict(zip(model.features, mixed.T, strict=True))).reshape(len(rows), -1)
        parts[:, order] += np.diff(scores)
    return parts


def _shown(name: str, value: float) -> str:
    if name == "context_kind" and value in set(Kind):
        return Kind(int(value)).name.lower().replace("_", " ")
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _texts(model: Model, columns: Columns, usual: Mapping[str, float]) -> list[str]:
    names, texts = model.features, []
    ordinary = np.array([usual[name] for name in names], np.float32)
    distinct, which = np.unique(matrix(columns, names), axis=0, return_inverse=True)
    for rows in np.split(distinct, range(PART_ROWS, len(distinct), PART_ROWS)):
        parts = np.where(rows == ordinary, -np.inf, _parts(model, rows, ordinary))
        for row, part in zip(rows.tolist(), parts, strict=True):
            deciding = [at for at in np.argsort(-part, kind="stable")[:NAMED] if part[at] > 0]
            said = [(title_of(names[at]), *(_shown(names[at], one[at]) for one in (row, ordinary))) for at in deciding]
            texts.append("; ".join(f"{title} is {value} (usually {typical})" for title, value, typical in said))
    return [texts[at] for at in which.ravel().tolist()]


def explanations(bundle: Bundle, columns: Columns, flagged: Array) -> pl.Series:
    """Null for each row that is not flagged."""
    manifest, why = bundle.manifest, pl.Series("why", dtype=pl.String).clear(len(flagged))
    if not manifest.usual:
        raise InputError(f"Model {bundle.version} is from an earlier release, and cannot explain. Train a new one.")
    in_context = bundle.judged_in_context(columns)
    in_context = np.zeros(len(flagged), bool) if in_context is None else in_context
    judges = [(bundle.model, manifest.usual, ~in_context)]
    if bundle.context_model and manifest.context:
        judges.append((bundle.context_model, manifest.context.usual, in_context))
    for model, usual, is_its in judges:
        if len(rows := np.flatnonzero(flagged & is_its)):
            why.scatter(rows, _texts(model, take(columns, rows), usual))
    return why
