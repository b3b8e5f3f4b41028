import numpy as np
import pytest

from floodwall.simulation.arrivals import markov_modulated, poisson
from floodwall.simulation.routers import Filter, queue, through
from floodwall.workspace.params import RouterParams


@pytest.mark.parametrize("load", [0.5, 1, 2])
def test_the_queue_matches_the_closed_form(load):
    places, rng = 8, np.random.default_rng(0)
    arrivals = poisson(rng, load, 0, 1e6)
    stays = queue(arrivals, rng.exponential(1, len(arrivals)), places) - arrivals
    chances = (
        load ** np.arange(places + 1.0) / (load ** np.arange(places + 1.0)).sum()
    )  # 1 / (K + 1) each at a load of 1
    assert np.isnan(stays).mean() == pytest.approx(chances[-1], rel=0.1 if load < 1 else 0.02)
    by_littles_law = (chances * np.arange(places + 1)).sum() / (load * (1 - chances[-1]))
    assert np.nanmean(stays) == pytest.approx(by_littles_law, rel=0.02)


def test_an_idle_chain_adds_delays_errors_and_the_detectors_rates():
    routers = [RouterParams(mbps=1e6, queue=10, delay_ms=delay, error_rate=0.1) for delay in (5, 2)]
    sent, attack = np.arange(200_000) / 1000, np.arange(200_000) % 2 == 0
    arrived = through(sent, attack, routers, 1000, Filter(recall=0.9, fpr=0.2, alarm_delay=100, latency=0.001), 0)
    assert np.nanmean(arrived - sent) == pytest.approx(0.008, rel=1e-3)
    passed = [1 - np.isnan(arrived[rows]).mean() for rows in (~attack, attack & (sent < 99), attack & (sent > 101))]
    assert passed == pytest.approx([0.81 * 0.8, 0.81, 0.81 * 0.1], abs=0.01)


def test_floods_keep_their_mean_rate_and_come_in_bursts():
    counts = np.bincount(markov_modulated(np.random.default_rng(0), 100, 0, 3000).astype(int))
    assert counts.mean() == pytest.approx(100, rel=0.05) and counts.var() > 5 * counts.mean()
