"""Prometheus metrics. BentoML sums them over the workers and serves them at /metrics."""

import numpy as np
from prometheus_client import Counter, Gauge, Histogram

from floodwall.runtime.bundle import Bundle
from floodwall.runtime.scorer import VERDICTS
from floodwall.traffic.schema import Array

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)


class Metrics:
    def __init__(self) -> None:
        self._records = Counter("floodwall_records", "Records answered")
        verdicts = Counter("floodwall_verdicts", "Records by verdict", ["verdict"])
        self._verdicts = [verdicts.labels(verdict) for verdict in VERDICTS]
        self._invalid = Counter("floodwall_invalid_rows", "Records that could not be scored")
        self._requests = Counter("floodwall_requests", "Scoring requests by status", ["status"])
        self._latency = Histogram("floodwall_request_duration_seconds", "Time to answer", buckets=_SECONDS)
        self._model = Gauge("floodwall_model", "Workers serving a model", ["version"], multiprocess_mode="livesum")

    def answered(self, status: int, seconds: float) -> None:
        self._requests.labels(status).inc()
        self._latency.observe(seconds)

    def scored(self, codes: Array) -> None:
        counts = np.bincount(codes, minlength=len(VERDICTS)).tolist()
        for counter, count in zip(
            (*self._verdicts, self._invalid, self._records), (*counts, counts[-1], len(codes)), strict=True
        ):
            if count:
                counter.inc(count)

    def switched(self, old: Bundle | None, new: Bundle) -> None:
        if old:
            self._model.labels(old.version).set(0)
        self._model.labels(new.version).set(1)
