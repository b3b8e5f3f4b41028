"""Logistic regression."""

import numpy as np
from pydantic import PositiveFloat
from sklearn.linear_model import LogisticRegression

from floodwall.learning.detectors.shared.contract import DetectorSettings, Examples, Fitted
from floodwall.learning.features.graphs import graph


class Settings(DetectorSettings):
    c: PositiveFloat = 1.0  # the inverse of the penalty's strength


def fit(examples: Examples, settings: Settings, seed: int) -> Fitted:
    model = LogisticRegression(alpha=1 / settings.c, solver="newton-cholesky", max_iter=200)
    model.fit(examples.x.astype(float), examples.attack, examples.weight)
    steps = ["sums = MatMul(x, slopes) odds = Add(sums, intercept) y = Sigmoid(odds)"]
    constants = {"slopes": model.coef_[0].astype(np.float32), "intercept": model.intercept_.astype(np.float32)}
    return Fitted(lambda x: model.predict_proba(x)[:, 1], lambda: graph(steps, constants))
