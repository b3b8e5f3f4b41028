"""scikit-learn classifiers as detectors."""

from typing import Any, Literal

import numpy as np
import onnx

from floodwall.detectors.shared.contract import DetectorSettings, Fitted
from floodwall.features.graphs import OPSETS, chain, graph


class TreeSettings(DetectorSettings):
    """Trees need no scaling, and rounding in it could send an exported row down another branch."""

    log: bool = False
    scale: Literal["standard", "minmax", "none"] = "none"


def fitted_classifier(model: Any) -> Fitted:
    def export() -> onnx.ModelProto:
        from skl2onnx import to_onnx

        example = np.zeros((1, model.n_features_in_), np.float32)
        both = to_onnx(model, example, options={"zipmap": False}, target_opset=OPSETS)
        return chain(both, graph(["y = Gather<axis=1>(x, attack)"], {"attack": np.array(1)}))

    return Fitted(lambda x: model.predict_proba(x)[:, 1], export)
