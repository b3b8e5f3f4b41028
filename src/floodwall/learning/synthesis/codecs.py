"""Mapping columns to and from the range -1..1 that a tanh generator can reach."""

import numpy as np

from floodwall.records.identities import repair
from floodwall.records.schema import Array, Columns

SETTLING_ROUNDS = 4


class RankCodec:
    """Each value by its rank, which copes with heavy tails and with values that many rows share."""

    def __init__(self, columns: Columns) -> None:
        self._sorted = {name: np.sort(values) for name, values in columns.items()}

    def encode(self, columns: Columns) -> Array:
        middles = [
            (np.searchsorted(known, columns[name]) + np.searchsorted(known, columns[name], "right")) / len(known)
            for name, known in self._sorted.items()
        ]
        return (np.column_stack(middles) - 1).astype(np.float32)

    def decode(self, encoded: Array) -> Columns:
        """The generator decides which values go together; its ranks pick them from the training data.

        Repair bends each column's distribution a little, so the two steps take turns until they settle.
        """
        rows = len(encoded)
        columns = dict(zip(self._sorted, encoded.T, strict=True))
        for _ in range(SETTLING_ROUNDS):
            ranks = {
                name: np.lexsort((encoded[:, at], columns[name])).argsort() for at, name in enumerate(self._sorted)
            }
            picks = {name: (2 * ranks[name] + 1) * len(known) // (2 * rows) for name, known in self._sorted.items()}
            columns = repair({name: known[picks[name]] for name, known in self._sorted.items()})
        return columns


class RangeCodec:
    """The papers' way: linear between each column's extremes, with nothing repaired."""

    def __init__(self, columns: Columns) -> None:
        self._names = list(columns)
        self._low = np.array([values.min() for values in columns.values()], np.float64)
        self._span = np.array([np.ptp(values) for values in columns.values()], np.float64)

    def encode(self, columns: Columns) -> Array:
        values = np.column_stack([columns[name] for name in self._names])
        return (2 * (values - self._low) / np.where(self._span > 0, self._span, 1) - 1).astype(np.float32)

    def decode(self, encoded: Array) -> Columns:
        values = ((encoded + 1) / 2 * self._span + self._low).astype(np.float32)
        return dict(zip(self._names, values.T, strict=True))
