"""Prometheus metrics. BentoML sums them over the workers and serves them at /metrics."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from prometheus_client import Counter, Gauge, Histogram
from prometheus_client.multiprocess import mark_process_dead

from floodwall.records.schema import Array
from floodwall.runtime.bundle import Bundle
from floodwall.runtime.scorer import INVALID, VERDICTS
from floodwall.support.processes import is_running

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)


def forget_dead_workers() -> None:
    """A killed worker cannot take itself out of `floodwall_model`. Its counts stay."""
    folder = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
    for path in Path(folder).glob("gauge_live*.db") if folder else ():
        pid = int(path.stem.rpartition("_")[2])
        if not is_running(pid):
            with suppress(FileNotFoundError):  # another worker was quicker
                mark_process_dead(pid)


class Metrics:
    def __init__(self) -> None:
        self._records = Counter("floodwall_records", "Records answered")
        verdicts = Counter("floodwall_verdicts", "Records by verdict", ["verdict"])
        self._verdicts = [verdicts.labels(verdict) for verdict in VERDICTS]
        self._invalid = Counter("floodwall_invalid_rows", "Records that could not be scored")
        self._requests_with = cache(Counter("floodwall_requests", "Scoring requests by status", ["status"]).labels)
        self._latency = Histogram("floodwall_request_duration_seconds", "Time to answer", buckets=_SECONDS)
        self._model = Gauge("floodwall_model", "Workers serving a model", ["version"], multiprocess_mode="livesum")

    def answered(self, status: int, seconds: float) -> None:
        self._requests_with(status).inc()
        self._latency.observe(seconds)

    def scored(self, codes: Array) -> None:
        counts = np.bincount(codes, minlength=len(VERDICTS)).tolist()
        self._records.inc(len(codes))
        for counter, count in zip(self._verdicts, counts, strict=True):
            if count:
                counter.inc(count)
        if counts[INVALID]:
            self._invalid.inc(counts[INVALID])

    def switched(self, old: Bundle | None, new: Bundle) -> None:
        if old:
            self._model.labels(old.version).set(0)
        self._model.labels(new.version).set(1)
