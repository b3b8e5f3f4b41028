"""The one normalisation for files and packets: it removes what describes the capture rig."""

from functools import reduce

import numpy as np

from floodwall.records.schema import MEANS, SIDES, TIMES, Array, Columns, is_complete

TIME_FLOOR = 1000  # microseconds; below this, gaps measure the tap and not the sender
PADDING = 6  # Ethernet pads a bare TCP segment by up to this, and some meters count it


def mean_of(columns: Columns, name: str) -> Array:
    total, counts, fewer = MEANS[name]
    parts = reduce(np.add, [columns[count] for count in counts]) - fewer
    return columns[total] / np.maximum(parts, 1) * (parts > 0)


def _remove_the_rigs_marks(columns: Columns) -> None:
    # Zeroing by multiplication is several times quicker than by a mask.
    not_tcp = ~(columns["fwd_window"] >= 0)
    for side in SIDES:
        payload = not_tcp | (columns[f"{side}_len_max"] > PADDING)
        for name in ("bytes", "len_max", "len_std"):
            columns[f"{side}_{name}"] *= payload
        columns[f"{side}_len_min"] *= not_tcp | (columns[f"{side}_len_min"] > PADDING)

    # Mirror ports deliver some packets twice.
    doubled = (
        (columns["fwd_packets"] == 2)
        & (columns["bwd_packets"] == 0)
        & (columns["duration"] < TIME_FLOOR)
        & (columns["fwd_len_min"] == columns["fwd_len_max"])
    )
    if len(doubled := doubled.nonzero()[0]):
        columns["fwd_packets"][doubled] = 1
        columns["fwd_bytes"][doubled] /= 2


def normalise(raw: Columns) -> Columns:
    """Return float32 columns. Normalising twice changes nothing."""
    # Rounding first makes a float32 file and its decimal twin give the same record.
    columns = {name: values.astype(np.float32) for name, values in raw.items()}
    if is_complete(columns):
        _remove_the_rigs_marks(columns)
    columns |= {name: mean_of(columns, name) for name, (total, _, _) in MEANS.items() if total in columns}
    names = [name for name in TIMES if name in columns]
    times = np.array([columns[name] for name in names])
    times *= times >= TIME_FLOOR
    return columns | dict(zip(names, times, strict=True))
