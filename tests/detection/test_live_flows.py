"""How flows are held between windows, and handed from the thread that joins them to the one that judges."""

import threading

import numpy as np
import pytest

from floodwall.detection.arriving import Arriving
from floodwall.detection.flow_input import Arrived
from floodwall.detection.holding import Held
from floodwall.records.addresses import V4
from floodwall.records.flows import Flows, blank_rows
from floodwall.service.daemon.inputs import steps_ahead


@pytest.mark.parametrize("seed", range(5))
def test_held_rows_are_those_added_and_kept_in_their_order(seed):
    rng, held, expected, made = np.random.default_rng(seed), Held(), np.empty(0, int), 0
    for _ in range(60):
        parts = [blank_rows(rng.choice([0, 1, 30, 2000])) for _ in range(rng.integers(4))]
        for part in parts:
            part["number"], made = made + np.arange(len(part)), made + len(part)
        held.add(parts)
        expected = np.concatenate([expected, *(part["number"] for part in parts)])
        assert held.rows["number"].tolist() == expected.tolist()
        held.keep(is_kept := rng.random(len(expected)) < rng.choice([0, 0.1, 0.9, 1]))
        expected = expected[is_kept]


def batches(seconds):
    """Fifty a second, as the daemon reads them."""
    rng = np.random.default_rng(0)
    for batch in range(50 * seconds):
        rows = blank_rows(20)
        rows["src_lo"], rows["dst_lo"] = V4 | rng.integers(1 << 32, size=20, dtype=np.uint64), V4 | 1
        rows["protocol"], rows["dst_port"], rows["packets"], rows["size"] = 6, 443, 10, 4000
        rows["end"] = 1_700_000_000 * 10**6 + 20_000 * batch + 1000 * np.arange(20)
        rows["start"] = rows["end"] - 100_000
        yield Arrived(Flows.from_rows(rows), np.ones(20, bool))


def test_the_judging_thread_gets_every_window_and_flow_and_few_empty_steps():
    direct, passed = list(Arriving().run(batches(10))), list(steps_ahead(batches(10)))

    def windows(steps):
        return [(step.clock, len(step.window.activity)) for step in steps if step.window]

    def flows(steps):
        return sum(len(step.reported) for step in steps if step.reported is not None)

    assert windows(passed) == windows(direct)
    assert len(windows(passed)) >= 20
    assert flows(passed) == flows(direct) > 9000
    assert passed[-1].paused
    assert len(passed) < len(direct) / 4


def test_a_window_is_passed_on_without_waiting_for_more_input():
    ended = threading.Event()

    def then_nothing():
        yield from batches(3)
        assert ended.wait(20)

    live = Arriving()
    wanted = sum(bool(step.window) for arrived in batches(3) for step in live.add(*arrived))
    steps = steps_ahead(then_nothing())
    windows = (step for step in steps if step.window)
    assert len([next(windows) for _ in range(wanted)]) == wanted > 0
    ended.set()
    assert list(windows)
