"""What is learned, what is not, and where it is kept."""

import shutil

import numpy as np
import pytest
from helpers import ROOT, floodwall, snapshot
from hypothesis import given
from hypothesis import strategies as st
from packets import at_the_host, events, started
from pcaps import pcap

from floodwall.detection import baseline_file, baselines
from floodwall.detection.baselines import Baselines
from floodwall.detection.tables import NOWHERE, Table, grouped
from floodwall.learning.incidents.views import inbound
from floodwall.pipeline.scaffold import create
from floodwall.simulation.conversations import EPOCH, Conversations, random_hosts
from floodwall.simulation.scene import HOST
from floodwall.sources.packets.packet import in_time_order
from floodwall.support.errors import InputError

HOUR = 3600


def logs(*rates_for_seconds, start=0, host=HOST):
    """From 200 senders, in messages of all sizes: a flood only if it is far more than usual."""
    rng, times = np.random.default_rng(0), []
    for rate, seconds in rates_for_seconds:
        times.append(rng.uniform(start, start := start + seconds, int(rate * seconds)))
    times = np.sort(np.concatenate(times))
    talk = Conversations(rng, times, rng.choice(random_hosts(rng, 200), len(times)), host)
    talk.udp(12_201)
    talk.client_port = 1024 + talk.clients % np.uint64(60_000)
    talk.send(True, 100, 0, vary=600)
    return talk.packets()


def learned(*captures):
    known = Baselines()
    for packets in captures:
        events(packets, baselines=known, on_trust=True)
    known.settle()
    return known


def test_what_is_usual_at_one_host_is_a_flood_at_another():
    known = learned(logs((3000, 4)))
    both = in_time_order(logs((3000, 4)), logs((3000, 4), host=HOST + 5000))
    assert started(events(both, baselines=known)) == [("203.0.132.146", "UDP flood")]


def test_they_stand_still_under_a_long_flood_and_its_return_is_caught():
    start, end, again, _ = events(logs((100, 35), (2000, 120), (100, 20), (2000, 2)))
    assert (start.onset, end.last_seen, again.onset) == pytest.approx((EPOCH + 35, EPOCH + 155, EPOCH + 175), abs=1)


def test_a_slow_ramp_does_not_teach_them():
    start = events(logs((100, 35), *((100 * 1.02**step, 2) for step in range(160))))[0]
    assert start.event == "start" and start.packets_per_second < 1500


def test_after_a_day_they_know_the_hour(monkeypatch):
    monkeypatch.setattr(baselines, "KNOWN_HOUR", 1)
    day = [logs((3000 if hour == 3 else 50, 2), start=hour * HOUR) for hour in range(24)]
    at_three, at_noon = (logs((3000, 2), start=hour * HOUR) for hour in (27, 36))
    assert events(at_three, baselines=learned(*day)) == events(at_noon, baselines=learned(*day[:6])) == []
    assert started(events(at_noon, baselines=learned(*day))) == [("203.0.113.10", "UDP flood")]


def test_a_full_table_lets_the_quietest_go(monkeypatch):
    monkeypatch.setattr(baselines, "MAX_ROWS", 256)
    others = [logs((20, 0.5), start=1 + at / 10, host=HOST + (at << 16)) for at in range(1, 200)]
    known = learned(in_time_order(logs((3000, 1)), *others))
    assert 100 < known.table.used <= 256 and events(logs((3000, 2)), baselines=known) == []


@given(st.lists(st.sampled_from([0, 1, 2**32, 2**63, 2**64 - 1]) | st.integers(0, 40), max_size=80))
def test_grouping_and_tables_agree_with_a_dict(numbers):
    keys, order = np.array(numbers, np.uint64), list(dict.fromkeys(numbers))
    groups, table = grouped(keys), Table(np.dtype([("value", "i8")]), 16)
    assert groups.which.tolist() == [order.index(number) for number in numbers]
    assert groups.first.tolist() == [numbers.index(number) for number in order]
    assert table.slots(keys, admit=True).tolist() == [at + 1 if at < 15 else NOWHERE for at in groups.which]


def test_learn_quiets_a_poller_and_detect_writes_nothing(tmp_path):
    home = create(tmp_path / "home", None).root
    replies = inbound(at_the_host("poller", 2000, is_new=True, seconds=4).packets, np.array([HOST], np.uint64))
    (capture := tmp_path / "poller.pcap").write_bytes(pcap(replies))
    assert "This looks like a flood, and is now taken as usual" in floodwall(home, "learn", capture).stderr
    before = snapshot(home)
    assert floodwall(home, "detect", capture).stdout == "" and snapshot(home) == before
    assert "SNMP reflection" in floodwall(tmp_path, "detect", capture).stdout  # where there is no workspace

    capture.write_bytes(pcap(replies)[:5000] + b"\xff" * 100)
    assert "damaged" in floodwall(home, "learn", capture, expect=2).stderr and snapshot(home) == before


def test_format_1_opens_and_a_damaged_or_newer_file_is_refused(tmp_path):
    """tests/baselines1 has learned `logs((3000, 4))`. Never regenerate it."""
    path = shutil.copyfile(ROOT / "tests/baselines1/baselines.npz", tmp_path / "baselines.npz")
    assert events(logs((3000, 2)), baselines=baseline_file.load(path)) == [] != events(logs((3000, 2)))
    path.write_bytes(path.read_bytes()[:-400])
    with pytest.raises(InputError, match="is corrupt"):
        baseline_file.load(path)
    np.savez(path, format=2)
    with pytest.raises(InputError, match="has format 2"):
        baseline_file.load(path)
