"""Rows of flows that are held from one window to the next."""

from typing import Any

import numpy as np

from floodwall.detection.spill import AS_BYTES
from floodwall.records.flows import FLOW
from floodwall.records.schema import Array
from floodwall.support.compiling import compiled


@compiled(nogil=True)
def _close_up(rows: Any, is_kept: Any) -> int:
    count = 0
    for at in range(len(rows)):
        if is_kept[at]:
            rows[count] = rows[at]
            count += 1
    return count


class Held:
    """They stay in one block of memory. A new block for each window would take a quarter of a busy daemon's time."""

    def __init__(self) -> None:
        self._block, self._count = np.empty(0, AS_BYTES), 0

    @property
    def rows(self) -> Array:
        """A view, which the next change overwrites."""
        return self._block[: self._count].view(FLOW)

    def add(self, parts: list[Array]) -> None:
        before, self._count = self._block[: self._count], self._count + sum(map(len, parts))
        if not self._count <= len(self._block) <= 4 * self._count:
            self._block = np.empty(2 * self._count, AS_BYTES)
            self._block[: len(before)] = before
        if parts:
            np.concatenate([part.view(AS_BYTES) for part in parts], out=self._block[len(before) : self._count])

    def keep(self, is_kept: Array) -> None:
        self._count = _close_up(self.rows, is_kept)
