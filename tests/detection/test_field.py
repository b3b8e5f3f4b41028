"""Recordings that nothing trained on."""

import numpy as np
import pytest
from exports import as_sflow
from packets import FAST_FLOODS, detected, events, load, started

from experiments import exchanges
from experiments.field import FAULTS, RECORDED

TOO_SLOW = ("CIC-DDoS-2019-WebDDoS", "amp.TCP.syn", "amp.dns", "http-flood-hulk")
VECTORS = {
    "blind-acks": ["SYN flood"],
    "carpet": ["NTP reflection"],
    "forty-senders": ["UDP flood"],
    "random-subdomains": ["DNS query flood"],
    "second-vector": ["SYN flood", "NTP reflection"],
}
NOTICES = {"service-down": ["service down"], "log-collector": ["loud traffic"]}


@pytest.mark.parametrize(("is_sampled", "deadline"), [(False, 1), (True, 3)])
@pytest.mark.parametrize("name", FAULTS)
def test_the_faults_from_packets_and_as_sflow(data, tmp_path, name, is_sampled, deadline):
    packets = load(path := data / f"faults/{name}.pcap.gz")
    if is_sampled:
        (path := tmp_path / "sflow.pcap").write_bytes(as_sflow(packets, 64))
    found, began = list(detected(path)), packets["time"][0] / 1e6
    if not FAULTS[name]:
        assert [(event.event, event.vector) for event in found] == [("notice", one) for one in NOTICES.get(name, [])]
        return
    (victim, onset), (start, *updates, end) = FAULTS[name], found
    assert (start.victim, end.vectors) == (victim, VECTORS.get(name, ["SYN flood"]))
    assert 0 < start.time - began - onset <= deadline and {event.id for event in found} == {start.id}
    assert [update.time - began for update in updates] == [pytest.approx(5.5, abs=0.5)] * (name == "second-vector")


@pytest.mark.parametrize("name", [name for name in RECORDED if name not in TOO_SLOW])
def test_each_recorded_attack_opens_incidents_on_its_victim_alone(data, name):
    found = events(load(next(data.glob(f"*/attack/{name}*"))))
    assert {victim for victim, _ in started(found)} == {RECORDED[name][0]}


@pytest.mark.parametrize("name", FAST_FLOODS)
def test_fast_floods_are_named_within_a_second(data, name):
    start, end = events(packets := load(data / "captures/attack" / name))
    assert (start.victim, start.vector, start.spoofed) == FAST_FLOODS[name]
    assert 0 < start.time - packets["time"][0] / 1e6 <= 1
    assert (start.event, end.event, bool(start.top_sources)) == ("start", "end", not start.spoofed)


@pytest.mark.parametrize("folder", ["captures/benign", "field/ordinary"])
def test_ordinary_captures_open_none_whole_or_inbound(data, folder):
    for path in sorted(data.glob(f"{folder}/*.*cap*")):
        hosts, counts = np.unique((packets := load(path))["dst_lo"], return_counts=True)
        for view in (packets, *(packets[packets["dst_lo"] == host] for host in hosts[np.argsort(-counts)[:2]])):
            assert started(events(view)) == [], path.name


def test_scans_get_a_notice_that_says_what_they_are(data):
    for path in sorted((data / "field/scan").iterdir()):
        what = "sweep" if "zmap" in path.name else "port scan"
        assert {(event.event, event.vector) for event in events(load(path))} == {("notice", what)}


def test_what_exchanges_blackhole_is_caught_over_a_data_centre(data):
    entries = exchanges.entries_in(data / "field/ixp-vectors.json")[::6]
    ((packets, onsets),) = exchanges.laid_over(load(data / "field/ordinary/datacentre-uni1-2009.pcap.gz"), entries)
    assert sorted(victim for victim, _ in started(events(packets))) == sorted(onsets)
