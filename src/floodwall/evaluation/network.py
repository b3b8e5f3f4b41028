"""What filtering does for legitimate packets on their way through the routers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from floodwall.params import NetworkParams
from floodwall.simulation.arrivals import markov_modulated, poisson
from floodwall.simulation.routers import Filter, through
from floodwall.traffic.schema import Array


def network_effect(
    curve: Sequence[dict[str, float]], alarm_delay: float, params: NetworkParams, seed: int
) -> dict[str, Any]:
    """Legitimate packets' loss and delay under attack, with no detector and with it at each point of its curve."""
    rng = np.random.default_rng(seed)
    ordinary, hostile = (
        poisson(rng, params.legitimate_pps, 0, params.seconds),
        markov_modulated(rng, params.attack_pps, 0, params.seconds),
    )
    order = np.argsort(sent := np.concatenate([ordinary, hostile]))
    sent, attack = sent[order], order >= len(ordinary)

    def outcome(detector: Filter | None, among: Array | slice = slice(None)) -> dict[str, float | None]:
        arrived = through(sent[among], attack[among], params.routers, params.packet_bytes, detector, seed)
        delays = (arrived - sent[among])[~attack[among]]
        lost = np.isnan(delays)
        return {"loss": float(lost.mean()), "delay_ms": None if lost.all() else float(delays[~lost].mean() * 1000)}

    points = [curve[at] for at in np.unique(np.linspace(0, len(curve) - 1, 12).astype(int))]
    return {
        "no_attack": outcome(None, ~attack),
        "no_detector": outcome(None),
        "with_detector": [
            point | outcome(Filter(point["recall"], point["fpr"], alarm_delay, params.detector_ms / 1000))
            for point in points
        ],
    }
