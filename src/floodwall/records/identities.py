"""Checking records against the schema's bounds and identities, and repairing them to fit."""

from collections.abc import Iterable
from functools import cache
from itertools import pairwise

import numpy as np

from floodwall.records.normalise import TIME_FLOOR, mean_of, normalise
from floodwall.records.schema import (
    COLUMNS,
    MEANS,
    NEEDS_PACKETS,
    ORDERED,
    SIDES,
    TCP,
    UDP,
    Array,
    Columns,
    has_context,
    is_complete,
)

Faults = Iterable[tuple[str, Array]]  # a reason, and the rows that it applies to

SLACK = 1.01  # published files round large times to three digits
MANY_ROWS = 10_000  # with more, copying the columns together costs more than a call for each


@cache
def _bounds(names: tuple[str, ...]) -> Array:
    return np.array([COLUMNS[name].bounds for name in names]).T


def _extremes(columns: list[Array]) -> Array:
    """The least of each column, and the greatest."""
    if len(columns[0]) > MANY_ROWS:
        return np.array([(values.min(), values.max()) for values in columns]).T
    together = np.array(columns)
    return np.array([together.min(axis=1), together.max(axis=1)])


def out_of_bounds(columns: Columns) -> Faults:
    if not (values := list(columns.values())) or not len(values[0]):
        return
    (low, high), (least, most) = _bounds(tuple(columns)), _extremes(values)
    within = (least >= low) & (most <= high)  # NaN is not
    for at in (~within).nonzero()[0]:
        title = COLUMNS[list(columns)[at]].title
        yield f"{title} is missing or not a number", np.isnan(values[at])
        yield f"{title} is below {low[at]:,.0f}", values[at] < low[at]
        yield f"{title} is above {high[at]:,.0f}", values[at] > high[at]
    if "fwd_packets" in columns:
        yield "the flow has no packets", (columns["fwd_packets"] < 1) & (columns["bwd_packets"] < 1)


def contradictions(columns: Columns) -> Faults:
    """Identities that normalised records break."""
    for chain in ORDERED:
        for low, high in pairwise(name for name in chain if name in columns):
            yield f"{COLUMNS[low].title} exceeds {COLUMNS[high].title}", columns[low] > columns[high] * SLACK
    for name, (count, least) in NEEDS_PACKETS.items():
        if name in columns:
            yield f"{COLUMNS[name].title} needs more packets", (columns[name] > 0) & (columns[count] < least)
    for name in filter(columns.__contains__, MEANS):
        mean = mean_of(columns, name)
        floored = (COLUMNS[name].unit == "microseconds") & (mean < TIME_FLOOR) & (columns[name] == 0)
        yield f"{COLUMNS[name].title} is not the mean", ~(np.isclose(columns[name], mean, rtol=1e-3) | floored)


def possible(columns: Columns) -> Array:
    """True for each row within all bounds and identities."""
    faults = [rows for _, rows in (*out_of_bounds(columns), *contradictions(columns))]
    return np.asarray(~np.any(faults, axis=0))


def header_bytes(protocol: Array) -> Array:
    """The least that a packet can have. An export's lengths include them, and a meter's do not."""
    return np.where(protocol == TCP, 40, np.where(protocol == UDP, 28, 20))


def _fit_spread(std: Array, count: Array, total: Array, low: Array | None, high: Array) -> Array:
    """Clip a sample deviation to what `count` values with this total and these extremes allow."""
    mean = total / np.maximum(count, 1)
    known = [high] if low is None else [low, high]
    others = np.maximum(count - len(known), 0)
    # Narrowest: the other values are equal. Widest: the Bhatia-Davis bound.
    rest = (total - sum(known)) / np.maximum(others, 1)
    narrowest = sum((value - mean) ** 2 for value in known) + others * (rest - mean) ** 2
    widest = count * (high - mean) * (mean if low is None else mean - low)
    squares = np.where(others > 1, np.clip(std**2 * (count - 1), narrowest, np.maximum(widest, narrowest)), narrowest)
    return np.where(count > 1, np.sqrt(squares / np.maximum(count - 1, 1)), 0)


def _repair_lengths(row: Columns, side: str) -> None:
    count = row[f"{side}_packets"]
    high = np.round(row[f"{side}_len_max"]) * (count > 0)
    low = np.where(count > 1, np.minimum(np.round(row[f"{side}_len_min"]), high), high)
    others = np.maximum(count - 1, 0)
    total = np.clip(np.round(row[f"{side}_len_mean"] * count), high + others * low, low + others * high)
    row[f"{side}_len_max"], row[f"{side}_len_min"], row[f"{side}_bytes"] = high, low, total
    row[f"{side}_len_std"] = _fit_spread(row[f"{side}_len_std"], count, total, low, high)


def _repair_gaps(row: Columns, prefix: str, total: Array, packets: Array) -> None:
    gaps = np.maximum(packets - 1, 0)
    longest = row[f"{prefix}iat_max"] = np.clip(row[f"{prefix}iat_max"], total / np.maximum(gaps, 1), total)
    if f"{prefix}iat_std" in row:
        row[f"{prefix}iat_std"] = _fit_spread(row[f"{prefix}iat_std"], gaps, total, None, longest)


def _repair_export(row: Columns) -> Columns:
    row["ip_protocol"] = np.round(row["ip_protocol"])
    for side in SIDES:
        count = row[f"{side}_packets"]
        row[f"{side}_bytes"] = np.round(np.maximum(row[f"{side}_len_mean"], header_bytes(row["ip_protocol"])) * count)
        if f"{side}_flags" in row:
            row[f"{side}_flags"] = np.round(row[f"{side}_flags"]) * (row["ip_protocol"] == TCP) * (count > 0)
    return normalise(row)


def _repair_context(row: Columns) -> Columns:
    row["context_kind"] = np.round(row["context_kind"])
    row["context_all_packets"] = np.maximum(row["context_all_packets"], row["context_packets"])
    return normalise(row)


def _with_exact_means(row: Columns) -> Columns:
    """Float32 rounds a total of over 16 MB, which can put the mean past an extreme. Not so with 2 ** n packets."""
    for side in SIDES:
        mean, packets = row[f"{side}_len_mean"], f"{side}_packets"
        if (is_off := (mean < row[f"{side}_len_min"]) | (mean > row[f"{side}_len_max"])).any():
            off = {name: values[is_off] for name, values in row.items()}
            for name, values in repair(off | {packets: np.exp2(np.floor(np.log2(off[packets], dtype=float)))}).items():
                row[name][is_off] = values
    return row


def repair(columns: Columns) -> Columns:
    """Move each row to a nearby one that packets could have made."""
    row = {name: np.clip(values.astype(np.float64), *COLUMNS[name].bounds) for name, values in columns.items()}
    row["fwd_packets"] = np.maximum(np.round(row["fwd_packets"]), 1)
    row["bwd_packets"] = np.round(row["bwd_packets"])
    packets = row["fwd_packets"] + row["bwd_packets"]
    one_way = row["bwd_packets"] == 0

    row["duration"] = np.round(row["duration"]) * (packets > 1)
    if has_context(row):
        return _repair_context(row)
    if not is_complete(row):
        return _repair_export(row)
    row["fwd_window"] = np.round(row["fwd_window"])
    _repair_gaps(row, "", row["duration"], packets)
    for side in SIDES:
        _repair_lengths(row, side)
        count = row[f"{side}_packets"]
        total = row[f"{side}_iat_total"] = np.minimum(row[f"{side}_iat_total"], row["duration"]) * (count > 1)
        _repair_gaps(row, f"{side}_", total, count)
    # With no reply, the flow's gaps are the forward gaps.
    for forward, whole in (("fwd_iat_total", "duration"), ("fwd_iat_max", "iat_max"), ("fwd_iat_std", "iat_std")):
        row[forward] = np.where(one_way, row[whole], row[forward])
    return _with_exact_means(normalise(row))
