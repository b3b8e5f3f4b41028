"""Summing trees over thousands of rows at once, with one bit for each row.

Walking a tree costs a memory fetch and a likely misprediction at each level. Here nothing is walked. Each
distinct test becomes a bit mask over a block of rows, and each split is three bitwise operations on whole masks.

Number a tree's leaves from left to right, so that split k lies between leaves k - 1 and k. The rows that end
up to its right are those beyond its subtree, and those within it that fail its test. A row is right of splits
1 to n just when it lands in leaf n. So if split k flips the bit that Gray code flips at k, the bits spell n.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from floodwall.records.schema import Array
from floodwall.support.compiling import CACHE_LINE, compiled, prefetch

WORDS = 64
BYTES, BLOCK = 8 * WORDS, 64 * WORDS  # of a mask, and its rows
RUN_EDGES = 255
PART_WORDS = 8  # of a mask at a time, since a whole one would not fit the registers
SPLITS_AHEAD = 4  # whose mask is fetched early, since all masks together outgrow the nearer caches
_ALL, _NONE, _OWN = range(3)  # slots of the masks "right of this split": two constants, then one for each depth
U = np.uint64  # unsigned indexes spare Numba its check for negative ones, which would stop it vectorising


class Plan(NamedTuple):
    edges: Array  # each feature's distinct thresholds, rising, and then infinity
    first_edge: Array  # by feature, and one past the last
    guesses: Array  # [features, 2**16]: by a float's upper half, the first edge that it may be under
    splits: Array  # [splits, 5], parents first: edge, slots of the two enclosing splits, own slot, bit to flip
    first_split: Array  # by tree, and one past the last
    values: Array  # of each tree's leaves, by Gray code
    first_value: Array


@compiled()
def _lay_out(roots: Any, edge: Any, left: Any, right: Any, value: Any, plan: Any) -> None:
    for tree, root in enumerate(roots):
        at, leaves = plan.first_split[tree], 0
        pending = [(root, _ALL, _NONE, _OWN, -1)]
        while pending:
            node, before, beyond, slot, parent = pending.pop()
            if parent >= 0:  # a right child begins, so its parent is split number `leaves`
                plan.splits[parent, 4] = np.log2(leaves & -leaves)
            if edge[node] < 0:
                plan.values[plan.first_value[tree] + (leaves ^ leaves >> 1)] = value[node]
                leaves += 1
            else:
                for place, number in enumerate((edge[node], before, beyond, slot)):
                    plan.splits[at, place] = number
                pending.append((right[node], slot, beyond, slot + 1, at))
                pending.append((left[node], before, slot, slot + 1, -1))
                at += 1


@np.errstate(invalid="ignore")  # some bit patterns are NaN
def plan_of(roots: Array, leaf: Array, feature: Array, limit: Array, left: Array, right: Array, value: Array) -> Plan:
    """Nodes come tree by tree, each from its root. A row goes left if its feature is at most `limit`."""
    edge, edges, first_edge, guesses = np.full(len(leaf), -1), [], [0], []
    halves = np.arange(1 << 16, dtype=np.uint32) << 16
    least = np.fmin(halves.view(np.float32), (halves | 0xFFFF).view(np.float32))
    for column in range(feature.max() + 1):
        nodes = ~leaf & (feature == column)
        distinct, which = np.unique(limit[nodes], return_inverse=True)
        edge[nodes] = first_edge[-1] + which
        guesses.append(first_edge[-1] + np.searchsorted(distinct, least))
        edges.append(np.append(distinct, np.float32(np.inf)))
        first_edge.append(first_edge[-1] + len(edges[-1]))
    leaves = np.add.reduceat(leaf.astype(np.int64), roots)
    first_value = np.r_[0, np.cumsum(2 ** np.ceil(np.log2(leaves)).astype(np.int64))]
    splits, values = np.zeros(((~leaf).sum(), 5), np.uint32), np.zeros(first_value[-1], np.float32)
    plan = Plan(
        np.concatenate(edges),
        np.array(first_edge),
        np.array(guesses, np.uint32),
        splits,
        np.r_[0, np.cumsum(leaves - 1)],
        values,
        first_value,
    )
    _lay_out(roots, edge, left, right, value, plan)
    return plan


@njit(inline="always")
def _place_rows(values: Any, guesses: Any, edges: Any, places: Any) -> None:
    """For each value, the first edge that it is not above."""
    raw = values.view(np.uint32)
    for row in range(len(values)):  # one step from the guess, with no branch, since that is hard to predict
        guess = guesses[raw[row] >> np.uint32(16)]
        places[row] = guess + np.uint32(values[row] > edges[guess])
    for row in range(len(values)):  # few need more
        while values[row] > edges[U(places[row])]:
            places[row] += 1


@njit(inline="always")
def _mark_above(ranks: Any, rank: Any, mask: Any) -> None:
    """A row's bit is bit row // BYTES of byte row % BYTES."""
    for byte in range(BYTES):
        bits = np.uint8(0)
        for bit in range(7, -1, -1):
            bits = np.uint8(bits + bits + np.uint8(ranks[bit * BYTES + byte] > rank))
        mask[byte] = bits


@njit(inline="always")
def _test_rows(x: Any, start: int, plan: Any, above: Any) -> None:
    """Fill each edge's mask with the rows whose feature is above that edge."""
    places, ranks, masks = np.zeros(BLOCK, np.int32), np.empty(BLOCK, np.int8), above.view(np.uint8)
    for feature in range(len(plan.first_edge) - 1):
        _place_rows(x[feature, start : start + BLOCK], plan.guesses[feature], plan.edges, places)
        end = plan.first_edge[feature + 1]
        # Signed bytes are the quickest to compare, so the edges are taken in runs that fit one.
        for first in range(plan.first_edge[feature], end, RUN_EDGES):
            for row in range(BLOCK):
                ranks[row] = min(max(np.int32(places[row] - first), np.int32(0)), np.int32(RUN_EDGES)) - 128
            for edge in range(first, min(first + RUN_EDGES, end)):
                _mark_above(ranks, np.int8(edge - first - 128), masks[edge])


@njit(inline="always")
def _bits_to_bytes(bits: Any, first: int) -> None:
    """Transpose eight masks in place: bit 8j + k of mask b becomes bit b of byte j of mask k."""
    for step, keep in ((1, U(0x5555555555555555)), (2, U(0x3333333333333333)), (4, U(0x0F0F0F0F0F0F0F0F))):
        for low in range(first, first + 8):
            if not low & step:
                lower, upper = bits[low], bits[low + step]
                for word in range(WORDS):
                    differing = (lower[word] >> U(step) ^ upper[word]) & keep
                    lower[word] ^= differing << U(step)
                    upper[word] ^= differing


@intrinsic
def _split(_: Any, beyond: Any, before: Any, above: Any, right: Any, bit: Any) -> Any:
    """On whole masks: right = beyond | before & above, and bit ^= right. A loop would first test them for overlap."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        part = ir.VectorType(ir.IntType(64), PART_WORDS).as_pointer()
        masks = [
            builder.bitcast(context.make_array(kind)(context, builder, array).data, part)
            for kind, array in zip(signature.args, arguments, strict=True)
        ]
        load = partial(builder.load, align=8)
        for at in range(WORDS // PART_WORDS):
            beyond, before, above, right, bit = (builder.gep(mask, [ir.IntType(32)(at)]) for mask in masks)
            rows = builder.or_(load(beyond), builder.and_(load(before), load(above)))
            builder.store(rows, right, align=8)
            builder.store(builder.xor(load(bit), rows), bit, align=8)

    return types.void(beyond, before, above, right, bit), emit


@njit(inline="always")
def _masks(count: int) -> Any:
    """Not yet filled in. Each begins a cache line."""
    room = np.empty(count * WORDS + CACHE_LINE // 8, np.uint64)
    first = -np.int64(room.ctypes.data) % CACHE_LINE // 8
    return room[first : first + count * WORDS].reshape(count, WORDS)


@njit(inline="always")
def _find_leaves(plan: Any, tree: int, above: Any, right_of: Any, bits: Any) -> None:
    """Leave each row's Gray code in `bits`: its low byte in the first eight masks, and any high byte in the rest."""
    used = 16 if plan.first_value[tree + 1] - plan.first_value[tree] > 256 else 8
    bits[:used], splits = 0, plan.splits
    for at in range(plan.first_split[tree], plan.first_split[tree + 1]):
        edge, before, beyond = splits[U(at), 0], splits[U(at), 1], splits[U(at), 2]
        prefetch(above, np.int64(splits[U(min(at + SPLITS_AHEAD, len(splits) - 1)), 0]) * WORDS)
        _split(right_of[beyond], right_of[before], above[edge], right_of[splits[U(at), 3]], bits[splits[U(at), 4]])
    for first in range(0, used, 8):
        _bits_to_bytes(bits, first)


@compiled(nogil=True)
def sum_trees(x: Any, plan: Any) -> Any:
    """From [features, rows] to each row's leaves, added in float32 and in order, just as ONNX Runtime adds them."""
    above, bits = _masks(len(plan.edges)), _masks(4 * 16).reshape(4, 16, WORDS)
    right_of = _masks(plan.splits[:, 3].max() + 1)
    right_of[_ALL], right_of[_NONE] = ~U(0), U(0)
    codes, sums = bits.reshape(4, -1).view(np.uint8), np.empty(BLOCK, np.float32)
    out, firsts = np.empty(x.shape[1], np.float32), plan.first_value
    for start in range(0, len(out), BLOCK):
        _test_rows(x, start, plan, above)
        sums[:] = 0
        for tree in range(0, len(firsts) - 1, 4):
            count = min(4, len(firsts) - 1 - tree)
            for each in range(count):
                _find_leaves(plan, tree + each, above, right_of, bits[each])
            sizes = np.diff(firsts[tree : tree + count + 1])
            if count == 4 and sizes.max() <= 256:  # four at a time spares most of the loads and stores of `sums`
                a, b = plan.values[firsts[tree] :], plan.values[firsts[tree + 1] :]
                c, d = plan.values[firsts[tree + 2] :], plan.values[firsts[tree + 3] :]
                for at in range(BLOCK):
                    sums[at] = sums[at] + a[codes[0, at]] + b[codes[1, at]] + c[codes[2, at]] + d[codes[3, at]]
                continue
            for each, size in enumerate(sizes):
                values = plan.values[firsts[tree + each] :]
                for at in range(BLOCK):
                    sums[at] += values[(U(codes[each, at]) | U(codes[each, BLOCK + at]) << U(8)) & U(size - 1)]
        for row in range(min(BLOCK, len(out) - start)):  # Numba copies a slice more slowly
            out[U(start + row)] = sums[row]
    return out
