"""Exporting scikit-learn's trees. General converters take longer than the fit, and round thresholds the wrong way."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import onnx
from onnx import helper

from floodwall.learning.detectors.shared.contract import DetectorSettings, Fitted
from floodwall.learning.features.graphs import graph
from floodwall.records.schema import Array


class TreeSettings(DetectorSettings):
    """Trees need no scaling, and rounding in it could send an exported row down another branch."""

    log: bool = False
    scale: Literal["standard", "minmax", "none"] = "none"


class _Tree(NamedTuple):
    """One value a node."""

    leaf: Array
    feature: Array
    threshold: Array
    left: Array
    right: Array
    value: Array


def _summed(trees: Sequence[_Tree], ending: str, base: float) -> onnx.ModelProto:
    nodes = _Tree(*map(np.concatenate, zip(*trees, strict=True)))
    sizes, leaf = [len(tree.leaf) for tree in trees], nodes.leaf
    tree_ids, node_ids = np.repeat(np.arange(len(trees)), sizes), np.concatenate([np.arange(size) for size in sizes])
    # Rounded down, so that a float32 is at most the threshold just when it is at most the float64 original.
    rounded = nodes.threshold.astype(np.float32)
    rounded = np.where(rounded > nodes.threshold, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    model = graph(
        ["sums = Add(leaves, base) flat = Reshape(sums, rows)", ending],
        {"base": np.array(base, "f4"), "rows": np.array([-1])},
    )
    ensemble = helper.make_node(
        "TreeEnsembleRegressor",
        ["x"],
        ["leaves"],
        domain="ai.onnx.ml",
        n_targets=1,
    )
    integers = {
        "nodes_treeids": tree_ids,
        "nodes_nodeids": node_ids,
        "nodes_featureids": nodes.feature * ~leaf,
        "nodes_truenodeids": nodes.left * ~leaf,
        "nodes_falsenodeids": nodes.right * ~leaf,
        "target_treeids": tree_ids[leaf],
        "target_nodeids": node_ids[leaf],
        "target_ids": np.zeros(leaf.sum(), int),
    }
    kinds = onnx.AttributeProto
    ensemble.attribute.extend(
        kinds(name=name, type=kinds.INTS, ints=values.tolist()) for name, values in integers.items()
    )
    for name, values in (("nodes_values", rounded), ("target_weights", nodes.value[leaf])):
        ensemble.attribute.append(kinds(name=name, type=kinds.FLOATS, floats=values.tolist()))
    modes = np.where(leaf, b"LEAF", b"BRANCH_LEQ").tolist()
    ensemble.attribute.append(kinds(name="nodes_modes", type=kinds.STRINGS, strings=modes))
    model.graph.node.insert(0, ensemble)
    return model


def fitted_forest(model: Any) -> Fitted:
    """A random forest, or a single decision tree."""
    grown = [estimator.tree_ for estimator in getattr(model, "estimators_", [model])]
    trees = [
        _Tree(
            t.children_left < 0,
            t.feature,
            t.threshold,
            t.children_left,
            t.children_right,
            t.value[:, 0, 1] / len(grown),
        )
        for t in grown
    ]
    return Fitted(lambda x: model.predict_proba(x)[:, 1], lambda: _summed(trees, "y = Identity(flat)", 0))


def fitted_boosting(model: Any) -> Fitted:
    """Histogram gradient boosting, whose trees are private; each export is checked against the model itself."""
    trees = [
        _Tree(n["is_leaf"] > 0, n["feature_idx"], n["num_threshold"], n["left"], n["right"], n["value"])
        for n in (predictor.nodes for (predictor,) in model._predictors)
    ]
    base = model._baseline_prediction.item()
    # Not Sigmoid, whose approximation in ONNX Runtime is too coarse near 0 to rank low scores.
    ending = "m = Neg(flat) e = Exp(m) one = Constant<value_float=1.0>() total = Add(e, one) y = Reciprocal(total)"
    return Fitted(lambda x: model.predict_proba(x)[:, 1], lambda: _summed(trees, ending, base))
