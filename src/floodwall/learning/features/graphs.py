"""Writing and joining small ONNX graphs. Each takes one float32 matrix and gives one output."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import compose, numpy_helper

from floodwall.records.schema import Array

OPSETS = {"": 18, "ai.onnx.ml": 3}
IR_VERSION = 9

# From x to `distances` [rows, points], in float64: the expansion cancels too much in float32.
SQUARED_DISTANCES = (
    "wide = Cast<to=11>(x) products = MatMul(wide, doubled) own = ReduceSumSquare(wide, across)",
    "partial = Sub(squares, products) distances = Add(partial, own)",
)


def distance_constants(points: Array) -> dict[str, Array]:
    points = points.astype(np.float64)
    return {"doubled": 2 * points.T, "squares": (points**2).sum(axis=1), "across": np.array([1])}


def graph(steps: Sequence[str], constants: Mapping[str, Array], output_rank: int = 1) -> onnx.ModelProto:
    """A graph from x to y, with steps in ONNX's text syntax."""
    shape = ",".join("?" * output_rank)
    body = onnx.parser.parse_graph(f"floodwall (float[?,?] x) => (float[{shape}] y) {{ {' '.join(steps)} }}")
    body.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
    return model_of(body)


def model_of(body: onnx.GraphProto) -> onnx.ModelProto:
    """The graph under the bundle's operator sets, and under a name that is the same each run."""
    body.name = "floodwall"
    opsets = [onnx.helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
    return onnx.helper.make_model(body, opset_imports=opsets, ir_version=IR_VERSION)


def chain(*models: onnx.ModelProto) -> onnx.ModelProto:
    """Feed each model's last output to the next."""
    joined, *rest = (compose.add_prefix_graph(model.graph, f"{at}/") for at, model in enumerate(models))
    for body in rest:
        link = (joined.output[-1].name, body.input[0].name)
        joined = compose.merge_graphs(joined, body, [link], outputs=[body.output[-1].name], doc_string="")
    return model_of(joined)
