"""A support vector machine with a Gaussian kernel."""

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy.special import expit
from sklearn.svm import SVC

from floodwall.learning.detectors.shared.contract import DetectorSettings, Examples, Fitted
from floodwall.learning.features.graphs import SQUARED_DISTANCES, distance_constants, graph


class Settings(DetectorSettings):
    max_rows: PositiveInt | None = 10_000  # fitting takes time quadratic in the rows
    c: PositiveFloat = 1.0


def fit(examples: Examples, settings: Settings, seed: int) -> Fitted:
    gamma = 1 / (examples.x.shape[1] * max(float(examples.x.var()), 1e-12))
    model = SVC(C=settings.c, gamma=gamma).fit(examples.x, examples.attack, examples.weight / examples.weight.mean())
    steps = [
        *SQUARED_DISTANCES,
        "exponents = Mul(distances, gamma) kernel = Exp(exponents) sums = MatMul(kernel, duals)",
        "margin = Add(sums, intercept) single = Cast<to=1>(margin) y = Sigmoid(single)",
    ]
    constants = {"gamma": np.array(-gamma), "duals": model.dual_coef_[0], "intercept": model.intercept_}
    return Fitted(
        lambda x: expit(model.decision_function(x)),
        lambda: graph(steps, constants | distance_constants(model.support_vectors_)),
        {"support_vectors": len(model.support_)},
    )
