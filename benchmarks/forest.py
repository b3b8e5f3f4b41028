"""The paper's hardened forest, as the peers load it."""

import pickle
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import RandomForestClassifier

from benchmarks.rig import Rig
from floodwall.learning.datasets.labelled import Labelled
from floodwall.learning.detectors.shared.trees import fitted_forest
from floodwall.learning.evasion.swaps import random_masks, swap
from floodwall.records.columns import join, matrix, size, take
from floodwall.records.schema import COLUMNS
from floodwall.support.files import write_json


def paper_hybrid(rig: Rig) -> Labelled:
    """The training split's top 20 features, and generated rows with 2, 4 or 6 of them swapped."""
    rng, train = np.random.default_rng(0), rig.artifacts.split("train")
    features, generated = rig.artifacts.features()[:20], rig.artifacts.generated("train")
    thirds = [take(generated, slice(at, None, 3)) for at in range(3)]
    swapped = [
        swap(rows, train.benign, features, rng, random_masks(size(rows), features, k, rng))
        for k, rows in zip((2, 4, 6), thirds, strict=True)
    ]
    attack = np.r_[train.attack, np.ones(size(generated), bool)]
    return Labelled(pl.DataFrame(join([train.columns, *swapped])).select(*features, attack=attack))


def paper_forest(rig: Rig) -> Path:
    """A folder with forest.pkl, forest.onnx and features.json: 100 trees with no depth limit."""
    if (folder := rig.scratch / "forest").exists():
        return folder
    hybrid = paper_hybrid(rig)
    x = matrix(hybrid.columns, features := list(hybrid.columns))
    forest = RandomForestClassifier(100, class_weight="balanced", n_jobs=-1, random_state=0)
    forest.fit(x, hybrid.attack.astype(int)).set_params(n_jobs=1)

    write_json(folder / "features.json", {name: COLUMNS[name].title for name in features})
    (folder / "forest.pkl").write_bytes(pickle.dumps(forest))
    (folder / "forest.onnx").write_bytes(fitted_forest(forest).export().SerializeToString())
    return folder
