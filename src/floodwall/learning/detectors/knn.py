"""The share of attacks among the nearest neighbours. The training rows are the model, so they ship in the bundle."""

import numpy as np
from pydantic import PositiveInt
from sklearn.neighbors import NearestNeighbors

from floodwall.learning.detectors.shared.contract import DetectorSettings, Examples, Fitted
from floodwall.learning.features.graphs import SQUARED_DISTANCES, distance_constants, graph


class Settings(DetectorSettings):
    max_rows: PositiveInt | None = 5000  # scoring takes time in proportion to the rows
    k: PositiveInt = 5


def fit(examples: Examples, settings: Settings, seed: int) -> Fitted:
    rows, attack, k = (
        examples.x.astype(np.float64),
        examples.attack.astype(np.float32),
        min(settings.k, len(examples.x)),
    )
    index = NearestNeighbors(n_neighbors=k, algorithm="brute").fit(rows)
    steps = [
        *SQUARED_DISTANCES,
        "nearest, which = TopK<largest=0>(distances, k) votes = Gather(attack, which)",
        "y = ReduceMean<keepdims=0>(votes, across)",
    ]
    return Fitted(
        lambda x: attack[index.kneighbors(x.astype(np.float64), return_distance=False)].mean(axis=1),
        lambda: graph(steps, {"k": np.array([k]), "attack": attack} | distance_constants(rows)),
    )
