"""Incidents from what routers export."""

import json
import subprocess

import numpy as np
import pytest
from exports import FLOW_FIELDS, NOW, as_ipfix, as_sflow, captured, data_set, message, template
from helpers import BIN, copy_workspace, floodwall, set_params
from packets import traffic

from floodwall.detection import recorded
from floodwall.detection.detecting import Detection
from floodwall.detection.flow_input import FlowInput
from floodwall.simulation.scenarios import scenario
from floodwall.workspace.folder import Workspace

pytestmark = pytest.mark.xdist_group("incidents")

VICTIM = "203.0.113.10"
VIEWS = {
    "IPFIX": as_ipfix,
    "IPFIX, 1 in 10": lambda packets: as_ipfix(packets, 10),
    "sFlow, 1 in 16": lambda packets: as_sflow(packets, 16),
}


@pytest.fixture
def detect(home, bundle, tmp_path):
    def findings(content, workspace=home):
        (tmp_path / "input").write_bytes(content)
        return Detection(Workspace(workspace), bundle, [tmp_path / "input"], None, None).findings(False)

    return findings


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(
    ("name", "vector"),
    [
        ("SYN flood", "SYN flood"),
        ("DNS reflection", "DNS reflection"),
        ("UDP flood", "UDP flood"),
        ("SYN-ACK reflection", "SYN-ACK reflection"),
        ("flash crowd", None),
        ("busy DNS server", None),
        ("busy resolver", None),
    ],
)
def test_floods_are_named_and_busy_servers_left_alone(detect, view, name, vector):
    played = scenario(name, np.random.default_rng(100), 4000)
    found = {(event.victim, event.vector) for event in detect(VIEWS[view](played.packets))}
    assert found == ({(VICTIM, vector)} if vector else set())


def long_flows(first, seconds, packets, fields=FLOW_FIELDS, **more):
    """Twenty senders' floods, each in one record."""
    times = {152: (NOW + first) * 1000, 153: (NOW + first + seconds) * 1000}
    counted = {2: packets // 20, 1: packets * 50, 86: packets // 20, 85: packets * 50}
    records = [{8: f"198.51.100.{at}", 12: VICTIM, 7: 7000, 11: 9000, 4: 17} | times | counted for at in range(20)]
    return message(
        10, template(10, 256, fields), data_set(256, fields, *(one | more.get("values", {}) for one in records))
    )


TOTALS = [(86, 8), (85, 8), *(field for field in FLOW_FIELDS if field[0] > 2)]
MINUTE = 60 * 50_000
REPORTS = {
    "in two parts": [long_flows(0, 60, MINUTE), long_flows(60, 60, MINUTE)],
    "in two parts from one start": [long_flows(0, 60, MINUTE), long_flows(0, 120, MINUTE)],
    "as totals": [long_flows(0, 60, MINUTE, TOTALS), long_flows(0, 120, 2 * MINUTE, TOTALS)],
    "sampled": [long_flows(0, 120, 2 * MINUTE // 100, values={34: 100})],
    "by two routers": [(long_flows(0, 120, 2 * MINUTE), router, 1) for router in ("192.0.2.1", "192.0.2.2")],
    "behind NAT": [long_flows(0, 120, 2 * MINUTE, [*FLOW_FIELDS, (226, 4)], values={12: "10.0.0.5", 226: VICTIM})],
}


@pytest.mark.parametrize("how", REPORTS)
def test_a_long_flood_is_one_incident_at_its_true_rate_for_its_whole_life(detect, how):
    start, end = detect(captured(*REPORTS[how]))
    assert start.victim == VICTIM and (start.onset, end.last_seen) == pytest.approx((NOW, NOW + 120), abs=2)
    assert end.packets_per_second == pytest.approx(50_000, rel=0.05)


def test_the_operators_word_on_exporters(detect, home, tmp_path):
    folder, slow = copy_workspace(home, tmp_path / "workspace"), long_flows(0, 60, MINUTE // 1000)
    set_params(folder, exports={"sampling_rates": {"192.0.2.0/24": 1000}})
    assert list(detect(captured(slow))) == []
    assert list(detect(captured(slow), folder))[1].packets_per_second == pytest.approx(50_000, rel=0.1)
    set_params(folder, exports={"exporters": ["192.0.2.2"]})
    other = (long_flows(0, 60, MINUTE // 1000, values={12: "203.0.113.99"}), "192.0.2.2", 1)
    assert {event.victim for event in detect(captured(slow, other), folder)} == {"203.0.113.99"}


@pytest.mark.parametrize("order", ["as exported", "backwards"])
def test_an_ordered_file_is_judged_as_it_is_read_and_no_order_hides_a_flood(detect, monkeypatch, order):
    monkeypatch.setattr(recorded, "PATIENCE_ROWS", 0)
    monkeypatch.setattr(recorded, "CHUNK_ROWS", 100)
    monkeypatch.setattr("floodwall.sources.exports.files.READ_BYTES", 2000)
    finished, note = [], FlowInput.say_what_was_left_out
    monkeypatch.setattr(FlowInput, "say_what_was_left_out", lambda self: finished.append(True) or note(self))
    minutes = [long_flows(60 * at, 30, MINUTE if at in (3, 190) else 100) for at in range(200)]
    found = [
        (event.onset - NOW, bool(finished))
        for event in detect(b"".join(minutes[:: 1 if order == "as exported" else -1]))
        if event.event == "start"
    ]
    assert [onset for onset, _ in sorted(found)] == pytest.approx([180, 11_400], abs=1)
    assert found[0][1] == (order == "backwards")


def test_exports_on_a_live_pipe_and_the_same_capture_as_packets(home, tmp_path):
    (tmp_path / "sflow.pcap").write_bytes(content := as_sflow(traffic((20_000, 0, 2), seconds=2), 64))
    with subprocess.Popen(
        [BIN / "floodwall", "detect", "-", "--json"], cwd=home, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as live:
        live.stdin.write(content)
        live.stdin.flush()
        start = json.loads(live.stdout.readline())  # while the pipe is still open
        live.stdin.close()
        assert live.wait(60) == 0
    assert (start["victim"], start["vector"]) == (VICTIM, "SYN flood")
    assert VICTIM not in floodwall(home, "detect", tmp_path / "sflow.pcap", "--as", "packets").stdout


def test_a_real_sampled_flood_and_real_logs_of_ordinary_traffic(detect, data):
    start, end = detect((data / "field/attack/udp-flood-1mpps-sampled.csv").read_bytes())
    true_rate = 58_750_000 / 56
    assert (start.victim, start.vector) == ("127.0.0.1", "UDP flood")
    assert [start.packets_per_second, end.packets_per_second] == pytest.approx([true_rate] * 2, rel=0.2)
    for name in ("field/ordinary/flows-zeek-m57.conn.log", "exports/ipfix/cesnet-example.ipfix"):
        assert list(detect((data / name).read_bytes())) == []


def test_the_three_tunnels(detect, data):
    for name, floods in (("vxlan-ordinary", 0), ("erspan-syn-flood", 1), ("mpls-syn-flood", 1)):
        found = [(event.victim, event.vector) for event in detect((data / f"faults/{name}.pcap.gz").read_bytes())]
        assert found == [(VICTIM, "SYN flood")] * 2 * floods
