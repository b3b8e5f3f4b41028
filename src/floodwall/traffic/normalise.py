"""The one normalisation for files and packets: it removes what describes the capture rig."""

import numpy as np

from floodwall.traffic.schema import CORE, MEANS, SIDES, TIMES, Array, Columns

TIME_FLOOR = 1000  # microseconds; below this, gaps measure the tap and not the sender
PADDING = 6  # Ethernet pads a bare TCP segment by up to this, and some meters count it


def mean_of(columns: Columns, name: str) -> Array:
    total, counts, fewer = MEANS[name]
    parts = sum(columns[count] for count in counts) - fewer
    return np.where(parts > 0, columns[total] / np.maximum(parts, 1), 0)


def normalise(raw: Columns) -> Columns:
    """Return float32 columns. Normalising twice changes nothing."""
    # Rounding first makes a float32 file and its decimal twin give the same record.
    columns = {name: values.astype(np.float32) for name, values in raw.items()}

    tcp = columns["fwd_window"] >= 0
    for side in SIDES:
        only_padding = tcp & (columns[f"{side}_len_max"] <= PADDING)
        for name in ("bytes", "len_max", "len_std"):
            columns[f"{side}_{name}"][only_padding] = 0
        shortest = columns[f"{side}_len_min"]
        shortest[tcp & (shortest <= PADDING)] = 0

    # Mirror ports deliver some packets twice.
    doubled = (
        (columns["fwd_packets"] == 2)
        & (columns["bwd_packets"] == 0)
        & (columns["duration"] < TIME_FLOOR)
        & (columns["fwd_len_min"] == columns["fwd_len_max"])
    )
    columns["fwd_packets"][doubled] = 1
    columns["fwd_bytes"][doubled] /= 2

    for name in MEANS:
        columns[name] = mean_of(columns, name)
    for name in TIMES:
        columns[name][columns[name] < TIME_FLOOR] = 0
    return columns


def content_key(columns: Columns) -> Array:
    """A 64-bit hash of the normalised core that no library upgrade can change."""
    key = np.zeros(len(columns[CORE[0]]), np.uint64)
    for name in CORE:
        bits = (columns[name] + np.float32(0)).view(np.uint32)  # adding 0 turns -0.0 into 0.0
        key = mix(key ^ bits)
    return key


def mix(value: Array) -> Array:
    """One round of SplitMix64."""
    value = value + np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))
