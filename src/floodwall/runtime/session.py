"""ONNX Runtime, set up the one way that Floodwall uses it."""

from collections.abc import Callable

import numpy as np
import onnxruntime

from floodwall.records.schema import Array

Run = Callable[[Array], Array]


def session(graph: bytes) -> Run:
    # One thread a call: sums then add up in one order, so a row's score does not depend on the machine's cores.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    running = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    source, results = running.get_inputs()[0].name, [running.get_outputs()[0].name]
    return lambda x: running.run(results, {source: np.ascontiguousarray(x)})[0]
