"""Hash tables of 64-bit keys: for grouping within a window, and for what is remembered from one to the next."""

import secrets
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from floodwall.records import addresses, hashing
from floodwall.records.schema import Array
from floodwall.support.compiling import AHEAD, borrowed, compiled, inlined, prefetch

NOWHERE = 0  # the slot of every key that a table does not hold; its row stays blank
_SALT = np.uint64(secrets.randbits(64) | 1)  # so that no sender can aim at one run of the index


# The same functions, for one value at a time within a kernel.
mix, address_keys = (register_jitable(forceinline=True)(one) for one in (hashing.mix, addresses.address_keys))


@inlined
def _home(index: Any, key: Any, salt: Any) -> Any:
    return key * salt >> np.uint64(33) & np.uint64(len(index) - 1)


@inlined
def _place(index: Any, known: Any, key: Any, salt: Any) -> Any:
    """Where in the index the key is, or would go."""
    at = _home(index, key, salt)
    while index[at] and known[index[at]] != key:
        at = at + np.uint64(1) & np.uint64(len(index) - 1)
    return at


@compiled(nogil=True)
def _find(index: Any, known: Any, used: int, keys: Any, admit: Any, salt: Any) -> Any:
    index, known, slots = borrowed(index), borrowed(known), np.empty(len(keys), np.int64)
    for row, key in enumerate(keys):
        if row + 2 * AHEAD < len(keys):
            prefetch(index, _home(index, keys[row + 2 * AHEAD], salt))
            prefetch(known, index[_home(index, keys[row + AHEAD], salt)])
        at = _place(index, known, key, salt)
        if admit[row] and not index[at] and used < len(known):
            index[at], known[used], used = used, key, used + 1
        slots[row] = index[at]
    return slots, used


@compiled(nogil=True)
def _group(index: Any, keys: Any, salt: Any) -> tuple[Array, Array]:
    which, first, known, used = (
        np.empty(len(keys), np.int64),
        np.empty(len(keys), np.int64),
        np.empty(len(keys) + 1, np.uint64),
        1,
    )
    for row, key in enumerate(keys):
        at = _place(index, known, key, salt)
        if not index[at]:
            index[at], known[used], first[used - 1], used = used, key, row, used + 1
        which[row] = index[at] - 1
    return which, first[: used - 1]


def _blank_index(keys: int) -> Array:
    return np.zeros(2 << keys.bit_length(), np.uint32)


class Groups(NamedTuple):
    which: Array  # for each key, the number of its group, in order of first appearance
    first: Array  # for each group, the place of its first key

    def sum(self, values: Array) -> Array:
        return np.bincount(self.which, values, len(self.first))


def grouped(keys: Array) -> Groups:
    """Like `np.unique`, without the sorting."""
    return Groups(*_group(_blank_index(len(keys)), keys.view(np.uint64), _SALT))


class Table:
    """At most `size` rows, by key. Memory is taken as rows are."""

    def __init__(self, layout: np.dtype[np.void], size: int) -> None:
        self.rows, self.keys = np.zeros(size, layout), np.zeros(size, np.uint64)
        self._index, self.used = _blank_index(size - 1), 1

    def slots(self, keys: Array, admit: Array | bool = False) -> Array:
        """A key that is new gets a blank row if it is admitted and there is room."""
        admit = np.full(len(keys), admit)
        slots, self.used = _find(self._index, self.keys, self.used, keys, admit, _SALT)
        return slots

    def make_room(self, worth: Callable[[Array], Array]) -> None:
        """If it is nearly full, drop the quarter of the rows that are worth least. All slots then change."""
        if self.used < 0.9 * len(self.rows):
            return
        kept = np.sort(np.argsort(worth(self.rows[1 : self.used]), kind="stable")[self.used // 4 :]) + 1
        keys, used = self.keys[kept], self.used
        self._index[:], self.used = 0, 1
        for part in np.array_split(np.arange(len(kept)), 64):  # a copy of all the rows would double the memory
            self.rows[self.slots(keys[part], True)] = self.rows[kept[part]]
        self.rows[self.used : used] = self.rows[NOWHERE]
