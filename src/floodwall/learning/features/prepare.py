"""What happens to features on their way into a detector: log, scaling and PCA, fitted on its training rows."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import onnx
from pydantic import PositiveInt

from floodwall.learning.features.graphs import graph
from floodwall.records.columns import signed_log
from floodwall.records.schema import Array
from floodwall.support.errors import InputError
from floodwall.support.settings import Strict


class PrepareSettings(Strict):
    log: bool = True
    scale: Literal["standard", "minmax", "none"] = "standard"
    pca: PositiveInt | None = None  # components to keep


@dataclass(frozen=True)
class Preparation:
    log: bool
    shift: Array
    factor: Array
    projection: Array | None = None  # [features, components]
    explained: tuple[float, ...] = ()  # each component's share of the variance

    def __call__(self, x: Array) -> Array:
        x = ((signed_log(x) if self.log else x) - self.shift) * self.factor
        return x if self.projection is None else x @ self.projection

    def to_onnx(self) -> onnx.ModelProto:
        steps, constants = ["t0 = Identity(x)"], dict[str, Array]()
        if self.log:
            steps = ["a = Abs(x)", "b = Add(a, one)", "c = Log(b)", "s = Sign(x)", "t0 = Mul(s, c)"]
            constants["one"] = np.ones(1, np.float32)
        if self.shift.any() or (self.factor != 1).any():
            steps += ["t1 = Sub(t0, shift)", "t2 = Mul(t1, factor)"]
            constants |= {"shift": self.shift, "factor": self.factor}
        else:
            steps.append("t2 = Identity(t0)")
        if self.projection is not None:
            constants["projection"] = self.projection
        steps.append("y = Identity(t2)" if self.projection is None else "y = MatMul(t2, projection)")
        return graph(steps, constants, output_rank=2)


def fit_preparation(x: Array, settings: PrepareSettings) -> Preparation:
    x = (signed_log(x) if settings.log else x).astype(np.float64)
    shift, spread = {
        "standard": (x.mean(axis=0), x.std(axis=0)),
        "minmax": (x.min(axis=0), np.ptp(x, axis=0)),
        "none": (np.zeros(x.shape[1]), np.ones(x.shape[1])),
    }[settings.scale]
    factor = (1 / np.where(spread > 1e-6, spread, 1)).astype(np.float32)
    if not settings.pca:
        return Preparation(settings.log, shift.astype(np.float32), factor)
    if settings.pca > x.shape[1]:
        raise InputError(f"params.yaml asks for {settings.pca} PCA components of {x.shape[1]} features. Ask for fewer.")
    from sklearn.decomposition import PCA  # seconds to load, which the nets would otherwise not spend

    pca = PCA(settings.pca, svd_solver="covariance_eigh").fit(x * factor)
    centre, projection = x.mean(axis=0).astype(np.float32), pca.components_.T.astype(np.float32)
    return Preparation(settings.log, centre, factor, projection, tuple(pca.explained_variance_ratio_.tolist()))
