"""The kernel for many rows must be the graph's own function, bit for bit."""

import numpy as np
import pytest
from helpers import labelled
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesClassifier

from floodwall.learning.detectors.shared import contract
from floodwall.learning.detectors.shared.trees import fitted_forest
from floodwall.records.columns import matrix
from floodwall.records.schema import CORE
from floodwall.runtime import bulk
from floodwall.runtime.model import Model
from floodwall.runtime.session import session


def random_forest(rng, trees, leaves, features):
    x = rng.normal(size=(3000, features)).round(rng.integers(0, 4)) * 10.0 ** rng.integers(-3, 9, features)
    model = ExtraTreesClassifier(trees, max_leaf_nodes=leaves, random_state=0).fit(x, rng.integers(2, size=len(x)))
    thresholds = np.concatenate([tree.tree_.threshold for tree in model.estimators_])
    return fitted_forest(model).export().SerializeToString(), x, thresholds.astype(np.float32)


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.integers(1, 9), st.sampled_from([2, 3, 40, 256, 257, 900]), st.integers(1, 9000))
def test_any_trees_on_any_rows(seed, trees, leaves, rows):
    rng = np.random.default_rng(seed)
    graph, seen, thresholds = random_forest(rng, trees, leaves, rng.integers(1, 7))
    near = [np.nextafter(thresholds, np.float32(way)) for way in (-np.inf, np.inf)]
    awkward = np.concatenate([thresholds, *near, [0, -0.0, np.inf, -np.inf, np.nan] * len(thresholds)])
    x = seen[rng.integers(len(seen), size=rows)]
    x = np.where(rng.random(x.shape) < 0.3, rng.choice(awkward, x.shape), x).astype(np.float32)
    np.testing.assert_array_equal(bulk.for_many_rows(graph)(x), session(graph)(x))


@pytest.mark.parametrize("preparation", [{}, {"log": True, "scale": "standard", "pca": 5}])
def test_a_model_scores_the_same_before_and_after_it_warms(preparation):
    graph = contract.train("boosted", {"trees": 22} | preparation, labelled().frame, CORE, 0).fitted.export()
    model, rows = Model(graph.SerializeToString(), CORE), labelled(seed=2).columns
    cold = model.score(rows)
    assert bulk.for_many_rows(model.graph)(matrix(rows, CORE)).tolist() == cold.tolist()
    assert model.warm().score(rows).tolist() == cold.tolist()


def test_other_graphs_and_huge_trees_stay_with_onnx_runtime(monkeypatch):
    logistic = contract.train("logistic", {}, labelled().frame, CORE, 0).fitted.export()
    assert bulk.for_many_rows(logistic.SerializeToString()) is None
    monkeypatch.setattr(bulk, "MAX_LEAVES", 39)
    assert bulk.for_many_rows(random_forest(np.random.default_rng(0), 2, 40, 3)[0]) is None
