"""Each kind of attack, and of traffic that is not one, through the whole engine."""

import ipaddress

import numpy as np
import pytest
from packets import at_the_host, attacked, events, started

from floodwall.detection import cutting
from floodwall.detection.baselines import Baselines
from floodwall.detection.policy import Policy
from floodwall.learning.incidents.views import inbound
from floodwall.records.addresses import V4, address_text
from floodwall.records.flows import SYN
from floodwall.records.networks import Networks
from floodwall.simulation.attacks import VECTORS, Attack
from floodwall.simulation.conversations import EPOCH, Conversations, random_hosts
from floodwall.simulation.innocents import INNOCENTS
from floodwall.simulation.scene import HOST
from floodwall.sources.packets.packet import in_time_order
from floodwall.workspace.params import DetectParams

VICTIM = "203.0.113.10"
NAMES = {
    "SYNs with blind ACKs": "SYN flood",
    "TCP data with no connection": "ACK or RST flood",
    "answered UDP flood": "UDP flood",
    "reflection from any port": "UDP reflection from port",
    "QUIC flood": "QUIC request flood",
    "ping flood": "ICMP flood",
    "GRE flood": "IP protocol flood",
}


def seen(packets, one_way):
    return inbound(packets, np.array([HOST], np.uint64)) if one_way else packets


def datagrams(victims, rate, seconds, senders=1, onset=0, size=500, port=27_000):
    """Each sender keeps to one flow for each victim."""
    rng = np.random.default_rng(0)
    count = len(victims) * senders
    talk = Conversations(rng, np.full(count, onset), random_hosts(rng, count), np.repeat(victims, senders))
    talk.udp(port)
    talk.send(True, size, senders / rate, times=int(rate * seconds / senders))
    return talk.packets()


@pytest.mark.parametrize("one_way", [False, True])
@pytest.mark.parametrize("vector", VECTORS)
def test_each_vector_is_caught_in_time_and_named(vector, one_way):
    connects, is_slow = VECTORS[vector].connects, vector == "slow attack"
    senders = (4 if one_way else 300) if is_slow else 300 if connects or "reflection" in vector else 0
    attack = Attack(vector, 300 if is_slow else 4000, senders, size=600, seconds=10 if connects else 2)
    start = events(seen(attacked((attack, 5.2), seconds=16 if connects else 8), one_way))[0]
    assert (start.event, start.victim) == ("start", VICTIM) and start.time - EPOCH - 5.2 <= (10 if connects else 1)
    assert NAMES.get(vector, vector) in start.vector or (one_way and is_slow)


@pytest.mark.parametrize("one_way", [False, True])
@pytest.mark.parametrize("name", INNOCENTS)
def test_innocent_traffic_opens_nothing_and_once_learned_is_not_even_loud(name, one_way):
    played, baselines = at_the_host(name, INNOCENTS[name].rates[1]), Baselines()
    events(seen(played.learned, one_way), baselines=baselines, on_trust=True)
    baselines.settle()
    found = [(event.event, event.vector) for event in events(seen(played.packets, one_way), baselines=baselines)]
    assert found == [("notice", name)] * (name in ("port scan", "sweep", "service down"))


@pytest.mark.parametrize("name", ["tunnel", "video feed", "log collector"])
def test_with_no_history_what_is_merely_loud_gets_a_notice(name):
    (notice,) = events(seen(at_the_host(name, 8000, is_new=True, seconds=8).packets, one_way=True))
    assert (notice.event, notice.vector, notice.victim) == ("notice", "loud traffic", VICTIM)


@pytest.mark.parametrize("host_bits", [4, 8, 11, 16])
@pytest.mark.parametrize("rate", [6000, 100_000])
def test_a_carpet_is_one_incident_on_the_smallest_prefix_that_covers_it(host_bits, rate):
    packets = attacked((Attack("reflection", rate, 3000, 400, host_bits=host_bits, seconds=1.5), 4.2), seconds=6)
    start, end = events(packets)
    assert start.victim == str(ipaddress.ip_network((VICTIM, 32 - host_bits), strict=False))
    assert [start.packets_per_second, end.packets_per_second] == pytest.approx([rate] * 2, rel=0.15)


@pytest.mark.parametrize(("bits", "victim"), [(0, "2001:db8::/64"), (8, "2001:db8::/56"), (16, "2001:db8::/48")])
def test_in_ipv6_too(bits, victim):
    packets, rng = attacked((Attack("SYN flood", 8000, seconds=1), 0), seconds=1), np.random.default_rng(0)
    packets = packets[packets["dst_lo"] == HOST]
    packets["dst_hi"] = np.uint64(0x20010DB8 << 32) + rng.integers(0, 1 << bits, len(packets), np.uint64)
    packets["dst_lo"] = rng.integers(0, 1 << 64, len(packets), np.uint64)
    assert started(events(packets)) == [(victim, "SYN flood")]


def test_ipv6_senders_are_told_apart_by_all_their_bits():
    packets = attacked((Attack("reflection", 5000, 40, 400, seconds=1), 0), seconds=1)
    packets["src_hi"], packets["src_lo"] = packets["src_lo"] | np.uint64(0x2001 << 48), 1
    start = events(packets[packets["protocol"] == 17])[0]
    assert len(start.top_sources) == 10 and start.top_sources[0].share < 0.05 and "src host" not in start.filter


def test_a_carpet_that_moves_on_widens_its_incident():
    first, second = (
        attacked((Attack("SYN flood", 5000, host_bits=8, seconds=2), onset), seconds=8) for onset in (1, 4)
    )
    second = second[second["dst_lo"] >> np.uint64(8) == HOST >> 8]
    second["dst_lo"] += np.uint64(256)
    found = [(event.event, event.victim, event.reason) for event in events(in_time_order(first, second))]
    assert found == [
        ("start", "203.0.113.0/24", None),
        ("start", "203.0.112.0/22", None),
        ("end", "203.0.113.0/24", "widened"),
        ("end", "203.0.112.0/22", "input ended"),
    ]


def test_a_vector_that_replaces_another_is_an_update_with_its_own_rates():
    first, second = Attack("SYN flood", 9000, seconds=3), Attack("DNS reflection", 3000, 500, 900, seconds=2)
    start, update, end = events(attacked((first, 1), (second, 4.2), seconds=7))
    assert (update.event, update.id, update.vector, end.vector) == ("update", start.id, "DNS reflection", "SYN flood")
    assert update.time - EPOCH <= 5.2 and "udp src port 53" in update.filter and "udp" not in start.filter


@pytest.mark.parametrize("onset", [2.0, 2.2, 2.4, 2.49])
def test_a_start_gives_the_real_rate_wherever_in_a_window_it_begins(onset):
    start = events(attacked((Attack("SYN flood", 100_000, seconds=1), onset), seconds=3.2))[0]
    assert start.packets_per_second == pytest.approx(100_000, rel=0.15)


def test_overload_is_told_at_once_keeps_the_rate_true_and_accuses_no_healthy_host():
    rng, count = np.random.default_rng(0), 3_600_000
    flood = Conversations(rng, np.linspace(4, 5.2, count), random_hosts(rng, count), HOST + 1)
    flood.send(True, flags=2, after=0)
    healthy = seen(at_the_host("busy web server", 12_000, is_new=True, seconds=5.2).packets, one_way=True)
    notice, start, _ = events(in_time_order(healthy, flood.packets()))
    assert count / 1.2 / 2 > cutting.MAX_NEW_FLOWS and (notice.vector, start.victim) == ("overload", "203.0.113.11")
    assert notice.time <= start.time <= EPOCH + 5 and start.packets_per_second == pytest.approx(3e6, rel=0.1)


def test_one_fast_flow_shows_among_400_quiet_hosts():
    quiet = datagrams(np.uint64(V4 | 240 << 24) + (np.arange(400, dtype=np.uint64) << np.uint64(12)), 60, 2, senders=15)
    assert started(events(in_time_order(quiet, datagrams([HOST], 50_000, 2)))) == [(VICTIM, "UDP flood")]


def test_5000_victims_at_once_are_all_reported():
    victims = np.uint64(V4 | 10 << 24) + (np.arange(5000, dtype=np.uint64) << np.uint64(8))
    found = started(events(datagrams(victims, 500, 0.5, size=8)))
    assert sorted(victim for victim, _ in found) == sorted(address_text(0, lo) for lo in victims)


def test_a_flood_that_leaves_the_network_is_a_notice():
    packets = attacked((Attack("SYN flood", 5000, senders=1, seconds=2), 1), seconds=3)
    culprit = address_text(0, np.median(packets["src_lo"][packets["flags"] == 2]))
    (notice,) = events(packets, policy=Policy(own=Networks([ipaddress.ip_network(culprit)])))
    assert (notice.event, notice.vector, notice.victim) == ("notice", "outbound flood", VICTIM)
    assert notice.top_sources[0].address == culprit


@pytest.mark.parametrize(
    ("networks", "expected"),
    [
        ({}, ["loud traffic"]),
        ({"203.0.113.0/24": {"max_packets": 4000}}, ["UDP flood"] * 2),
        ({"203.0.113.0/24": {"max_mbps": 15}}, ["UDP flood"] * 2),
        ({"203.0.113.0/24": {"max_mbps": 15}, VICTIM: {"max_mbps": 30}}, ["loud traffic"]),
        ({"198.51.100.0/24": {"max_mbps": 15}}, ["loud traffic"]),
        ({"203.0.113.0/24": {"capacity_mbps": 25}}, ["full link", "UDP flood", "UDP flood"]),
        ({"203.0.113.0/24": {"capacity_mbps": 25, "exempt": ["UDP/27000"]}}, ["full link"]),
        ({VICTIM: {"max_packets": 4000, "exempt": ["udp/53", "tcp"]}}, ["UDP flood"] * 2),
        ({VICTIM: {"exempt": ["all"]}}, []),
    ],
)
def test_a_networks_capacity_limits_and_exemptions(tmp_path, networks, expected):
    feed, policy = datagrams([HOST], 5000, 3), Policy.of(DetectParams(networks=networks), tmp_path)  # 21 Mbit a second
    assert [event.vector for event in events(feed, policy=policy)] == expected


def test_the_port_of_quic_does_not_excuse_a_flood():
    flood = datagrams(np.array([HOST], np.uint64), 8000, 2, senders=40, onset=5, size=1200, port=443)
    assert [victim for victim, _ in started(events(in_time_order(attacked(seconds=7), flood)))] == [VICTIM]


def test_a_sweep_by_several_scanners_is_still_a_notice():
    rng, count = np.random.default_rng(0), 15_000
    hosts = np.uint64(HOST >> 16 << 16) + rng.permutation(65_536)[:count].astype(np.uint64)
    talk = Conversations(rng, np.linspace(0, 3, count), rng.choice(random_hosts(rng, 8), count), hosts)
    talk.send(True, flags=SYN, after=0)
    assert {(event.event, event.vector) for event in events(in_time_order(talk.packets()))} == {("notice", "sweep")}
