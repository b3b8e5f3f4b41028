"""From a fitted detector to the graph that ships, checked to be the same function."""

import numpy as np

from floodwall.learning.detectors.shared.contract import Detector
from floodwall.records.schema import Columns
from floodwall.runtime.manifest import ExportAgreement
from floodwall.runtime.model import Model
from floodwall.support.errors import RunError

CLOSE = 1e-3
MAX_DIFFERING = 1e-3  # rounding to float32 can send the odd row down another branch


def export(detector: Detector, rows: Columns) -> tuple[Model, ExportAgreement]:
    """The exported model, and how far it is from its source on `rows`."""
    model = Model(detector.fitted.export().SerializeToString(), detector.features)
    gaps = np.abs(model.score(rows) - detector.score(rows))
    differing = float((~(gaps <= CLOSE)).mean())
    if differing > MAX_DIFFERING:
        raise RunError(
            f"The ONNX export disagrees with its source on {differing:.2%} of rows, by up to {gaps.max():.3g}."
        )
    return model, ExportAgreement(len(gaps), differing, float(gaps.max()))
