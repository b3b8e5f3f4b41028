"""Running an exported model."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime

from floodwall.features.transforms import matrix
from floodwall.traffic.schema import Array, Columns

CHUNK_ROWS = 4096

_POOL = ThreadPoolExecutor(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count())


class Model:
    """An ONNX graph from named columns to one number a row."""

    def __init__(self, graph: bytes, features: Sequence[str]) -> None:
        self.graph, self.features = graph, features
        # One thread a chunk: sums then add up in one order, so a row's score does not depend on the machine's cores.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._input = self._session.get_inputs()[0].name

    def score(self, columns: Columns, parallel: bool = True) -> Array:
        return self.output(columns, parallel).clip(0, 1)

    def output(self, columns: Columns, parallel: bool = True) -> Array:
        def run(start: int) -> Array:
            chunk = {name: columns[name][start : start + CHUNK_ROWS] for name in self.features}
            return self._session.run(None, {self._input: matrix(chunk, self.features)})[0]

        starts = range(0, len(columns[self.features[0]]), CHUNK_ROWS)
        parts = _POOL.map(run, starts) if parallel and len(starts) > 1 else map(run, starts)
        return np.concatenate([np.empty(0, np.float32), *parts])
