"""A stock BentoML service, run in the forest's folder. Each engine has both kinds of API, and the faster counts."""

import json
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bentoml
import numpy as np
import onnxruntime

Records = list[dict[str, float]]


@bentoml.service(workers=2, logging={"access": {"enabled": False}})
class Forest:
    def __init__(self) -> None:
        self.features = list(json.loads(Path("features.json").read_text()))
        self.forest = pickle.loads(Path("forest.pkl").read_bytes())
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the other core has its own worker
        self.session = onnxruntime.InferenceSession("forest.onnx", options)

    def _onnx(self, x: Any) -> Any:
        return self.session.run(None, {"x": x})[0]

    def _sklearn(self, x: Any) -> Any:
        return self.forest.predict_proba(x)[:, 1]

    def _answer(self, records: Records, predict: Callable[[Any], Any]) -> dict[str, Any]:
        scores = predict(np.array([[record[name] for name in self.features] for record in records], np.float32))
        return {"scores": scores.tolist(), "verdicts": np.where(scores > 0.5, "attack", "benign").tolist()}

    @bentoml.api
    def sklearn_sync(self, records: Records) -> dict[str, Any]:
        return self._answer(records, self._sklearn)

    @bentoml.api
    async def sklearn_async(self, records: Records) -> dict[str, Any]:
        return self._answer(records, self._sklearn)

    @bentoml.api
    def onnx_sync(self, records: Records) -> dict[str, Any]:
        return self._answer(records, self._onnx)

    @bentoml.api
    async def onnx_async(self, records: Records) -> dict[str, Any]:
        return self._answer(records, self._onnx)
