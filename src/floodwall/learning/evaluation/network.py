"""What filtering does for legitimate packets on their way through the routers."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from floodwall.records.schema import Array
from floodwall.runtime.manifest import CurvePoint
from floodwall.simulation.arrivals import markov_modulated, poisson
from floodwall.simulation.routers import Filter, through
from floodwall.workspace.params import NetworkParams


@dataclass(frozen=True)
class Delivery:
    """Of legitimate packets."""

    loss: float
    delay_ms: float | None


@dataclass(frozen=True)
class FilteredDelivery(Delivery, CurvePoint):
    """With the detector at one point of its curve."""


@dataclass(frozen=True)
class NetworkEffect:
    no_attack: Delivery
    no_detector: Delivery
    with_detector: list[FilteredDelivery]


def network_effect(curve: Sequence[CurvePoint], alarm_delay: float, params: NetworkParams, seed: int) -> NetworkEffect:
    """Legitimate packets' loss and delay under attack, with no detector and with it at each point of its curve."""
    rng = np.random.default_rng(seed)
    ordinary = poisson(rng, params.legitimate_pps, 0, params.seconds)
    hostile = markov_modulated(rng, params.attack_pps, 0, params.seconds)
    order = np.argsort(sent := np.concatenate([ordinary, hostile]))
    sent, attack = sent[order], order >= len(ordinary)

    def delivery(detector: Filter | None, among: Array | slice = slice(None)) -> Delivery:
        arrived = through(sent[among], attack[among], params.routers, params.packet_bytes, detector, seed)
        delays = (arrived - sent[among])[~attack[among]]
        lost = np.isnan(delays)
        return Delivery(float(lost.mean()), None if lost.all() else float(delays[~lost].mean() * 1000))

    def filtered(point: CurvePoint) -> FilteredDelivery:
        detector = Filter(point.recall, point.fpr, alarm_delay, params.detector_ms / 1000)
        return FilteredDelivery(**asdict(point), **asdict(delivery(detector)))

    points = [curve[at] for at in np.unique(np.linspace(0, len(curve) - 1, 12).astype(int))]
    return NetworkEffect(delivery(None, ~attack), delivery(None), [filtered(point) for point in points])
