"""Self-attention for training on a CPU, where torch's own is slow on many short sequences of narrow heads.

Rows come last in every array, so each inner loop runs over the batch and fills the CPU's vector registers.
One head's vectors are [HEAD_WIDTH, tokens, rows], and its shares [asking token * asked token, rows].
"""

from typing import Any

import numpy as np
import torch
from numba import config, prange, set_num_threads
from torch import Tensor

from floodwall.compiling import compiled

HEAD_WIDTH = 8  # fixed, so that loops over it unroll

# Plain loops only: slice assignments and array methods would triple the time to compile.
_plain_loops = compiled(fastmath=True, error_model="numpy")


@_plain_loops
def _on_lines(lines: Any, x: Any, vectors: Any) -> None:
    """From each vector's slope and offset, [HEAD_WIDTH, tokens, 2], to its value in each row."""
    for at in range(HEAD_WIDTH):
        for token in range(len(x)):
            slope, offset = lines[at, token, 0], lines[at, token, 1]
            for row in range(x.shape[1]):
                vectors[at, token, row] = slope * x[token, row] + offset


@_plain_loops
def _back_to_lines(vectors: Any, x: Any, lines: Any) -> None:
    for at in range(HEAD_WIDTH):
        for token in range(len(x)):
            slope = offset = np.float32(0)
            for row in range(x.shape[1]):
                slope += vectors[at, token, row] * x[token, row]
                offset += vectors[at, token, row]
            lines[at, token, 0], lines[at, token, 1] = slope, offset


@_plain_loops
def _dots(asking: Any, asked: Any, out: Any) -> None:
    _, tokens, rows = asked.shape
    for one in range(tokens):
        for other in range(tokens):
            for row in range(rows):
                total = np.float32(0)
                for at in range(HEAD_WIDTH):
                    total += asking[at, one, row] * asked[at, other, row]
                out[one * tokens + other, row] = total


@_plain_loops
def _blend(shares: Any, transposed: Any, vectors: Any, out: Any) -> None:
    """The matrix product of the shares and the vectors, in each row."""
    _, tokens, rows = vectors.shape
    down, across = (1, tokens) if transposed else (tokens, 1)
    for at in range(HEAD_WIDTH):
        for one in range(tokens):
            for row in range(rows):
                out[at, one, row] = 0
            for first in range(0, tokens - 3, 4):  # four at a time spares most of the loads and stores of `out`
                for row in range(rows):
                    total = out[at, one, row]
                    for step in range(4):
                        total += shares[one * down + (first + step) * across, row] * vectors[at, first + step, row]
                    out[at, one, row] = total
            for other in range(tokens // 4 * 4, tokens):
                for row in range(rows):
                    out[at, one, row] += shares[one * down + other * across, row] * vectors[at, other, row]


@_plain_loops
def _logits(lines: Any, x: Any, out: Any, room: Any) -> None:
    """Less their largest, so that exp cannot overflow."""
    (tokens, rows), top = x.shape, room[0, 0, 0]
    _on_lines(lines[0], x, room[0])
    _on_lines(lines[1], x, room[1])
    _dots(room[0], room[1], out)
    for first in range(0, len(out), tokens):
        for pair in range(first, first + tokens):
            for row in range(rows):
                top[row] = out[pair, row] if pair == first else max(top[row], out[pair, row])
        for pair in range(first, first + tokens):
            for row in range(rows):
                out[pair, row] -= top[row]


@_plain_loops
def _heard(lines: Any, x: Any, shares: Any, room: Any, out: Any) -> None:
    """Scale `shares` to sums of 1, and blend the values by them."""
    (tokens, rows), total = x.shape, room[0, 0, 0]
    for first in range(0, len(shares), tokens):
        for pair in range(first, first + tokens):
            for row in range(rows):
                total[row] = shares[pair, row] + (np.float32(0) if pair == first else total[row])
        for pair in range(first, first + tokens):
            for row in range(rows):
                shares[pair, row] /= total[row]
    _on_lines(lines[2], x, room[0])
    _blend(shares, np.bool_(False), room[0], out)


@_plain_loops
def _gradients(lines: Any, x: Any, shares: Any, room: Any, upstream: Any, slopes: Any, out: Any) -> None:
    """`slopes` gets those of the loss at the logits, and `out` those at the lines."""
    (tokens, rows), mean = x.shape, room[0, 0, 0]
    _on_lines(lines[2], x, room[0])
    _dots(upstream, room[0], slopes)
    for first in range(0, len(shares), tokens):
        for pair in range(first, first + tokens):
            for row in range(rows):
                mean[row] = shares[pair, row] * slopes[pair, row] + (np.float32(0) if pair == first else mean[row])
        for pair in range(first, first + tokens):
            for row in range(rows):
                slopes[pair, row] = shares[pair, row] * (slopes[pair, row] - mean[row])
    for part in range(2):  # the queries' gradient comes through the keys, and the keys' through the queries
        _on_lines(lines[1 - part], x, room[0])
        _blend(slopes, part == 1, room[0], room[1])
        _back_to_lines(room[1], x, out[part])
    _blend(shares, np.bool_(True), upstream, room[1])
    _back_to_lines(room[1], x, out[2])


@compiled(parallel=True)
def _each_head(step: int, lines: Any, x: Any, shares: Any, room: Any, heard: Any, slopes: Any, out: Any) -> None:
    """All three steps share one parallel loop, since each such loop takes seconds to compile."""
    for head in prange(len(lines)):
        if step == 0:
            _logits(lines[head], x, shares[head], room[head])
        elif step == 1:
            _heard(lines[head], x, shares[head], room[head], heard[head])
        else:
            _gradients(lines[head], x, shares[head], room[head], heard[head], slopes[head], out[head])


class LineAttention(torch.autograd.Function):
    """For tokens that are each a line in one number, x [tokens, rows], which itself gets no gradient.

    `lines` is [heads, query, key and value, HEAD_WIDTH, tokens, slope and offset], with the queries already scaled.
    What each token hears comes back as [heads, HEAD_WIDTH, tokens, rows].
    """

    @staticmethod
    def forward(context: Any, lines: Tensor, x: Tensor) -> Tensor:
        set_num_threads(min(torch.get_num_threads(), config.NUMBA_NUM_THREADS))
        heads, (tokens, rows) = len(lines), x.shape
        shares, heard = torch.empty(heads, tokens * tokens, rows), torch.empty(heads, HEAD_WIDTH, tokens, rows)
        room = torch.empty(heads, 2, HEAD_WIDTH, tokens, rows)
        given = context.given = [part.detach().contiguous().numpy() for part in (lines, x, shares, room)]
        unused = given[2], given[0]
        _each_head(0, *given, heard.numpy(), *unused)
        shares.exp_()  # torch has this in vector form, and Numba does not
        _each_head(1, *given, heard.numpy(), *unused)
        return heard

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None]:
        slopes, out = np.empty_like(context.given[2]), np.empty_like(context.given[0])
        _each_head(2, *context.given, upstream.contiguous().numpy(), slopes, out)
        return torch.from_numpy(out), None
