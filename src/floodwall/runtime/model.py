"""Running an exported model."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np

from floodwall.records.schema import Array, Columns
from floodwall.runtime.session import Run, session
from floodwall.support.parallel import CORES

CHUNK_ROWS = 4096
BULK_ROWS = 200  # a call; the kernel for many rows costs as much for fewer
WORTH_LOADING = 50_000  # rows in all; the kernel takes as long to load as these take without it

_POOL = ThreadPoolExecutor(CORES)


class Model:
    """An ONNX graph from named columns to one number a row."""

    def __init__(self, graph: bytes, features: Sequence[str]) -> None:
        self.graph, self.features = graph, features
        self._until_bulk = WORTH_LOADING

    @cached_property
    def _plain(self) -> Run:
        return session(self.graph)

    @cached_property
    def _bulk(self) -> Run:
        from floodwall.runtime.bulk import for_many_rows

        return for_many_rows(self.graph) or self._plain

    def expect_many_rows(self) -> None:
        self._until_bulk = 0

    def warm(self) -> Model:
        """Load now what a long-lived caller would otherwise wait for later."""
        self.expect_many_rows()
        self.output(dict.fromkeys(self.features, np.zeros(1, np.float32)))
        self.output(dict.fromkeys(self.features, np.zeros(BULK_ROWS, np.float32)))
        return self

    def score(self, columns: Columns, parallel: bool = True) -> Array:
        return np.minimum(np.maximum(self.output(columns, parallel), 0), 1)

    def output(self, columns: Columns, parallel: bool = True) -> Array:
        rows = len(columns[self.features[0]])
        if not rows:
            return np.empty(0, np.float32)
        self._until_bulk -= rows * (many := rows >= BULK_ROWS)
        graph = self._bulk if many and self._until_bulk <= 0 else self._plain

        def run(start: int) -> Array:
            chunk = np.array([columns[name][start : start + CHUNK_ROWS] for name in self.features], np.float32)
            return graph(chunk.T)

        starts = range(0, rows, CHUNK_ROWS)
        return np.concatenate(list(_POOL.map(run, starts) if parallel and len(starts) > 1 else map(run, starts)))
