"""A graph whose trees are summed by the bit-sliced kernel, and whose other steps run as they are."""

import numpy as np
import onnx
from onnx import helper

from floodwall.runtime.bitsliced import Plan, plan_of, sum_trees
from floodwall.runtime.session import Run, session

# The kernel visits every split and keeps a mask for every threshold, so beyond these, walking is cheaper.
MAX_LEAVES, MAX_THRESHOLDS = 4096, 1 << 16

_NODES = ("treeids", "nodeids", "featureids", "truenodeids", "falsenodeids", "values", "modes")
_TARGETS = ("treeids", "nodeids", "ids", "weights")
_KNOWN = {"n_targets", *(f"nodes_{name}" for name in _NODES), *(f"target_{name}" for name in _TARGETS)}


def _plan(node: onnx.NodeProto) -> Plan | None:
    """None unless the trees are laid out as `detectors.shared.trees` writes them."""
    given = {each.name: each for each in node.attribute}
    if (
        set(given) != _KNOWN
        or given["n_targets"].i != 1
        or set(given["nodes_modes"].strings) != {b"LEAF", b"BRANCH_LEQ"}
    ):
        return None
    tree, number, feature, left, right = (np.array(given[f"nodes_{name}"].ints) for name in _NODES[:5])
    leaf, roots = np.array(given["nodes_modes"].strings) == b"LEAF", np.flatnonzero(number == 0)
    if not np.array_equal(roots.take(tree, mode="clip") + number, np.arange(len(tree))):
        return None
    if leaf.all() or np.bincount(tree[leaf]).max() > MAX_LEAVES:
        return None
    value = np.zeros(len(leaf), np.float32)
    value[roots[given["target_treeids"].ints] + given["target_nodeids"].ints] = given["target_weights"].floats
    limit = np.array(given["nodes_values"].floats, np.float32)
    plan = plan_of(roots, leaf, feature, limit, roots[tree] + left, roots[tree] + right, value)
    return plan if len(plan.edges) <= MAX_THRESHOLDS else None


def _part(model: onnx.ModelProto, steps: slice, source: str, result: str) -> Run:
    if all(node.op_type == "Identity" for node in model.graph.node[steps]):
        return lambda x: x
    inputs, outputs = ([helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)] for name in (source, result))
    body = helper.make_graph(model.graph.node[steps], "part", inputs, outputs, model.graph.initializer)
    return session(
        helper.make_model(body, opset_imports=model.opset_import, ir_version=model.ir_version).SerializeToString()
    )


def for_many_rows(graph: bytes) -> Run | None:
    """The same function bit for bit, or None if the graph has no trees that gain."""
    model = onnx.load_from_string(graph)
    found = [at for at, node in enumerate(model.graph.node) if node.op_type == "TreeEnsembleRegressor"]
    if len(found) != 1 or not (plan := _plan(trees := model.graph.node[found[0]])):
        return None
    prepare = _part(model, slice(found[0]), model.graph.input[0].name, trees.input[0])
    finish = _part(model, slice(found[0] + 1, None), trees.output[0], model.graph.output[0].name)
    return lambda x: finish(sum_trees(np.ascontiguousarray(prepare(x).T), plan)[:, None])
