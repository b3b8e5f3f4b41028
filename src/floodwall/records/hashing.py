"""Hashes of records and addresses."""

import numpy as np

from floodwall.records.schema import Array, Columns, defining


def content_key(columns: Columns) -> Array:
    """A 64-bit hash of the normalised core that no library upgrade can change."""
    key = np.zeros(len(columns["duration"]), np.uint64)
    for name in defining(columns):
        bits = (columns[name] + np.float32(0)).view(np.uint32)  # adding 0 turns -0.0 into 0.0
        key = mix(key ^ bits)
    return key


def mix(value: Array) -> Array:
    """One round of SplitMix64."""
    value = value + np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))
