"""The network model of Chehayeb et al.: a chain of M/M/1/K routers, with the detector at the last."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from floodwall.records.schema import Array
from floodwall.support.compiling import compiled
from floodwall.workspace.params import RouterParams


@compiled()
def queue(arrivals: Any, services: Any, places: int) -> Any:
    """When each packet leaves a queue that holds `places`, the one in service included. NaN if it found it full."""
    leaves, inside = np.full(len(arrivals), np.nan), np.full(places, -np.inf)  # the last admitted packets' departures
    oldest, free_at = 0, -np.inf
    for at in range(len(arrivals)):
        if inside[oldest] <= arrivals[at]:
            free_at = leaves[at] = inside[oldest] = max(free_at, arrivals[at]) + services[at]
            oldest = (oldest + 1) % places
    return leaves


@dataclass(frozen=True)
class Filter:
    recall: float
    fpr: float
    alarm_delay: float  # seconds from an attack's first packet until anything is dropped
    latency: float  # seconds added to each packet


def through(
    sent: Array, attack: Array, routers: Sequence[RouterParams], packet_bytes: int, detector: Filter | None, seed: int
) -> Array:
    """When each packet reaches the victim, or NaN. `sent` is in order, and a FIFO chain keeps it so."""
    rng, now = np.random.default_rng(seed), sent.astype(np.float64)
    for router in routers:
        services = rng.exponential(packet_bytes * 8 / (router.mbps * 1e6), len(now))
        garbled, judged = rng.random(len(now)) < router.error_rate, rng.random(len(now))
        if detector and router is routers[-1]:
            alarmed = now >= sent[attack].min(initial=np.inf) + detector.alarm_delay
            dropped = np.where(attack, alarmed & (judged < detector.recall), judged < detector.fpr)
            now = np.where(dropped, np.nan, now + detector.latency)
        alive = ~np.isnan(now)
        now[alive] = queue(now[alive], services[alive], router.queue) + router.delay_ms / 1000
        now[garbled] = np.nan
    return now
