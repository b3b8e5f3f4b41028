"""The daemon, as an operator runs it."""

import json
import os
import resource
import signal
import subprocess
import time
from datetime import UTC, datetime

import numpy as np
import pytest
from exports import FLOW_FIELDS, data_set, message, template
from helpers import BIN, floodwall, floodwall_json, set_params
from live import (
    NEIGHBOUR,
    REFLECTION,
    SYNS,
    VICTIM,
    Traffic,
    as_samples,
    calls,
    exporting,
    into_pipe,
    metric,
    stretch,
    watched_workspace,
    watching,
)
from pcaps import pcap
from servers import free_port, wait_for, webhook

from floodwall.detection import baseline_file
from floodwall.monitoring.log import latest
from floodwall.records.addresses import address_text
from floodwall.simulation.attacks import Attack

BAN, UNBAN = f"{VICTIM} ban", f"{VICTIM} unban"


def test_silence_a_clock_step_and_one_wrong_stamp_end_no_incident(tmp_path):
    wrong_stamps = []

    def with_wrong_stamps(packets):
        if wrong_stamps:
            packets["time"][wrong_stamps.pop()] += 3600 * 10**6
        return packets

    with webhook() as (url, pages):
        folder = watched_workspace(tmp_path, watch={"silence_seconds": 2}, operations={"webhook": url})
        with watching(folder, "-") as daemon, Traffic(into_pipe(daemon.process, with_wrong_stamps), [SYNS]) as traffic:
            wait_for(lambda: calls(folder) == [BAN])
            traffic.is_silent = True
            time.sleep(4)
            assert "The feed is silent" in daemon.get("/").text and metric(daemon, 'floodwall_alarm{alarm="feed"}') == 1
            traffic.is_silent = False
            wrong_stamps += [5, -1]
            for traffic.clock_error in (0, 3600, -3600):
                time.sleep(1)
            assert calls(folder) == [BAN] and metric(daemon, "floodwall_incidents_open") == 1
            traffic.attacks = []
            wait_for(lambda: calls(folder) == [BAN, UNBAN], 20)
        assert [page["event"] for page in pages] == ["start", "alarm", "recovered", "end"]
    assert f"SYN flood on {VICTIM}" in pages[0]["text"] and pages[0]["id"] == pages[-1]["id"]

    (entry,) = floodwall_json(folder, "incidents")
    shown = floodwall_json(folder, "incidents", "show", entry["id"][:5])
    assert (entry["id"], entry["victim"], entry["reason"]) == (pages[0]["id"], VICTIM, "quiet")
    assert abs(entry["ended"] - time.time()) < 30 and entry["packets"] == sum(shown["course"]["packets"]) > 6000
    assert [one["text"] for one in shown["actions"]] == [f"Placed hook {VICTIM}.", f"Lifted hook {VICTIM}."]
    assert 50 < len(shown["sample"]) <= 300 and {flow["dst_ip"] for flow in shown["sample"]} == {VICTIM}
    assert "nftables: add rule" in floodwall(folder, "incidents", "show", entry["id"]).stdout
    assert not any(path.stat().st_mode & 0o077 for path in (folder / "incidents", folder / "incidents/history.db"))
    assert baseline_file.load(folder / "baselines/baselines.npz").clock > 4
    assert latest(folder / "traffic", 500)["context_packets"].max() > 1500


def test_one_silent_exporter_holds_its_own_incident_and_a_dismissal_quiets_only_its_own_target(tmp_path):
    folder, port = (
        watched_workspace(tmp_path, watch={"silence_seconds": 2}, detect={"min_ban_seconds": 600}),
        free_port(),
    )
    with (
        watching(folder, "--listen", f"127.0.0.1:{port}") as daemon,
        Traffic(as_samples(port, "192.0.2.1"), [SYNS]) as first,
        Traffic(as_samples(port, "192.0.2.2")) as second,
    ):
        wait_for(lambda: calls(folder) == [BAN])
        first.is_silent = True
        wait_for(lambda: "The feed from 192.0.2.1 is silent" in daemon.get("/").text, 20)
        time.sleep(2)
        (start,) = daemon.events("start", "end")
        assert metric(daemon, 'floodwall_exporter_silence_seconds{exporter="192.0.2.1"}') > 3

        first.is_silent = False
        assert "its ban is lifted" in floodwall(folder, "incidents", "dismiss", start["id"]).stdout
        wait_for(lambda: calls(folder) == [BAN, UNBAN], 5)
        second.attacks = [(SYNS, 1)]
        wait_for(lambda: daemon.events("start")[1:], 20)
        first.attacks = [SYNS, REFLECTION]
        wait_for(lambda: daemon.events("start")[2:], 20)
        assert [(one["victim"], one["vectors"]) for one in daemon.events("start")[1:]] == [
            *[(NEIGHBOUR, ["SYN flood"]), (VICTIM, ["DNS reflection"])]
        ]
        assert [event["reason"] for event in daemon.events("end")] == ["dismissed"]

    for rate, is_quiet in ((2000, True), (20_000, False)):
        (folder / "again.pcap").write_bytes(pcap(stretch([Attack("SYN flood", rate)], 2, 1e9, 0)))
        assert ("SYN flood" not in floodwall(folder, "detect", "again.pcap").stdout) == is_quiet
    assert len(calls(folder)) == 4  # two bans outlive the daemon, and the command lifts one by itself
    floodwall(folder, "incidents", "unban", daemon.events("start")[1]["id"])
    assert calls(folder)[4:] == [f"{NEIGHBOUR} unban"]


def test_templates_and_an_open_incident_outlast_a_kill(tmp_path):
    folder, port = watched_workspace(tmp_path, detect={"hold_seconds": 4}), free_port()
    to_daemon = exporting(port)

    def send(packets):
        now = round(time.time() * 1000)
        same = {11: 443, 4: 6, 152: now, 153: now} | (
            {6: 2, 2: 1, 1: 40} if traffic.attacks else {6: 27, 2: 9, 1: 4000}
        )
        for part in np.array_split(packets[packets["flags"] == 2], 25):
            ends = part[["src_lo", "dst_lo", "src_port"]].tolist()
            flows = [same | {8: src & 0xFFFFFFFF, 12: dst & 0xFFFFFFFF, 7: own_port} for src, dst, own_port in ends]
            to_daemon(message(10, data_set(256, FLOW_FIELDS, *flows), now=now // 1000))

    with Traffic(send, [SYNS]) as traffic:
        with watching(folder, "--listen", str(port)) as daemon:
            to_daemon(message(10, template(10, 256, FLOW_FIELDS)))
            wait_for(lambda: calls(folder) == [BAN] and floodwall_json(folder, "incidents"))
            assert "Another `floodwall watch`" in floodwall(folder, "watch", "-", expect=1).stderr
            daemon.process.kill()
            daemon.process.wait()
        with watching(folder, "--listen", str(port)) as daemon:
            (start,) = daemon.events("start")
            wait_for(lambda: "seen again after a restart" in daemon.get(f"/incidents/{start['id']}").text, 20)
            traffic.attacks = []
            assert calls(folder) == [BAN]
            wait_for(lambda: calls(folder) == [BAN, UNBAN], 40)
    assert [(event["event"], event["id"]) for event in daemon.events("start", "end")] == [
        *[("start", start["id"]), ("end", start["id"])]
    ]


def test_a_growing_flood_is_blackholed_and_dismissing_its_second_pulse_lifts_the_first_ones_ban_too(tmp_path):
    folder = watched_workspace(
        tmp_path, detect={"min_ban_seconds": 600}, actions={"blackhole_mbps": 30, "gobgp": ["./hook"]}
    )
    with watching(folder, "-") as daemon, Traffic(into_pipe(daemon.process), [REFLECTION]) as traffic:
        wait_for(lambda: calls(folder) == [BAN])
        traffic.attacks = [REFLECTION] * 3
        wait_for(lambda: calls(folder) == [BAN, "global -a"], 20)
        traffic.attacks = []
        wait_for(lambda: daemon.events("end"), 20)
        traffic.attacks = [REFLECTION]
        (again,) = wait_for(lambda: daemon.events("start")[1:], 20)
        wait_for(lambda: "Mitigation was put in place" in daemon.get(f"/incidents/{again['id']}/report").text, 10)
        assert "its ban is lifted" in floodwall(folder, "incidents", "dismiss", again["id"]).stdout
        wait_for(lambda: UNBAN in calls(folder) and len(calls(folder)) == 4, 5)


def test_two_hundred_victims_are_banned_at_once_though_no_output_is_read(tmp_path):
    folder = watched_workspace(tmp_path, "head -c 9000 /dev/zero; sleep 1", detect={"own_networks": ["0.0.0.0/0"]})
    with watching(folder, "-", stdout=subprocess.PIPE, stderr=subprocess.PIPE) as daemon:
        daemon.process.stdout.close()
        packets = stretch([(Attack("ping flood", 600), number << 16) for number in range(200)], 1, time.time(), 0)
        into_pipe(daemon.process)(packets)
        wait_for(lambda: len(calls(folder)) == 200, 15)
        assert len(daemon.get("/v1/incidents").json()) == metric(daemon, "floodwall_bans") == 200
        assert "200 targets are under attack" in daemon.get("/").text


def test_on_a_full_disk_it_detects_and_pages_and_bans_only_once_it_can_write(tmp_path):
    with webhook() as (url, pages):
        folder = watched_workspace(tmp_path, operations={"webhook": url})
        with watching(folder, "-", stdout=subprocess.DEVNULL) as daemon:
            daemon.process.rlimit(resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
            with Traffic(into_pipe(daemon.process), [SYNS]):
                wait_for(lambda: {"start", "store"} <= {page.get("alarm", page["event"]) for page in pages}, 20)
                (entry,) = daemon.get("/v1/incidents").json()
                assert "SYN flood" in daemon.get(f"/incidents/{entry['id']}").text and calls(folder) == []
                daemon.process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
                wait_for(lambda: calls(folder) == [BAN], 20)
    assert floodwall_json(folder, "incidents")[0]["id"] == entry["id"]


def test_a_log_is_judged_as_it_is_written(tmp_path):
    def send(packets):
        for at, source, own_port in packets[packets["flags"] == 2][["time", "src_lo", "src_port"]].tolist():
            row = f"{at / 1e6:.6f}\t{address_text(0, source)}\t{own_port}\t{VICTIM}\t443\ttcp\t0\tS0\tS\t1\t40\t0\t0\n"
            daemon.process.stdin.write(row.encode())
        daemon.process.stdin.flush()

    fields = "ts id.orig_h id.orig_p id.resp_h id.resp_p proto duration conn_state history"
    fields += " orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes"
    with watching(folder := watched_workspace(tmp_path), "-") as daemon:
        daemon.process.stdin.write("#separator \\x09\n#fields\t{}\n".format(fields.replace(" ", "\t")).encode())
        with Traffic(send, [SYNS]):
            (start,) = wait_for(lambda: daemon.events("start"), 20)
            wait_for(lambda: calls(folder) == [BAN], 5)
        daemon.process.stdin.write(b"\x00\x01 a line that was cut\n")
        with Traffic(send, [SYNS]):  # the log is read on past it
            before = metric(daemon, "floodwall_input_total")
            wait_for(lambda: metric(daemon, "floodwall_input_total") > before + 3000, 20)
    assert start["vector"] == "SYN flood" and f"{datetime.now(UTC):%Y-%m-%d}" in floodwall(folder, "incidents").stdout


@pytest.mark.parametrize("command", ["watch", "detect"])
def test_no_action_on_old_traffic_or_without_own_networks(tmp_path, command):
    def said_about(end):
        (folder / "flood.pcap").write_bytes(pcap(stretch([SYNS], 2, end, 0)))
        with (folder / "flood.pcap").open("rb") as capture:
            done = floodwall(folder, command, "-", stdin=capture)
        assert "SYN flood" in done.stdout and calls(folder) == []
        return done.stderr

    folder = watched_workspace(tmp_path)
    assert "not of the present time" in said_about(time.time() - 600)
    set_params(folder, detect={"own_networks": []})
    assert "detect.own_networks" in said_about(time.time())


@pytest.mark.parametrize("how", ["hang up", "close its output", "kill"])
def test_detect_leaves_no_ban_behind(tmp_path, how):
    folder, (reading, writing) = watched_workspace(tmp_path, detect={"hold_seconds": 4}), os.pipe()
    with (
        subprocess.Popen(
            [BIN / "floodwall", "detect", "-", "--json"], cwd=folder, stdin=subprocess.PIPE, stdout=writing, bufsize=0
        ) as live,
        Traffic(into_pipe(live), [SYNS]) as traffic,
    ):
        wait_for(lambda: calls(folder) == [BAN])
        assert json.loads(os.read(reading, 1 << 16))["victim"] == VICTIM
        if how == "close its output":
            os.close(reading)
            traffic.attacks = [SYNS, REFLECTION]
        else:
            live.send_signal(signal.SIGKILL if how == "kill" else signal.SIGHUP)
        live.wait(20)
    if how == "kill":
        set_params(folder, detect={"min_ban_seconds": 600})
        with watching(folder, "-") as daemon:
            time.sleep(5)
            assert calls(folder) == [BAN]  # its flood gets the time to be seen again, which silence is not
            with Traffic(into_pipe(daemon.process)):
                wait_for(lambda: calls(folder)[1:], 20)
    assert calls(folder) == [BAN, UNBAN]


def test_bad_options_and_settings_are_named(tmp_path):
    assert "floodwall init" in floodwall(tmp_path, "watch", expect=2).stderr
    (tmp_path / "a.pcap").write_bytes(pcap(stretch([SYNS], 2, 1e9, 0)))
    folder = watched_workspace(tmp_path, actions={"flowspec": True, "gobgp": ["no-gobgp"]})
    assert "floodwall detect a.pcap" in floodwall(folder, "watch", "a.pcap", expect=2).stderr
    assert "actions.gobgp is no-gobgp" in floodwall(folder, "watch", expect=2).stderr
    assert "No incident has the id" in floodwall(folder, "incidents", "dismiss", "abc", expect=2).stderr
    assert floodwall_json(folder, "incidents") == [] and not (folder / "incidents").exists()
    (folder / "incidents").mkdir()
    (folder / "incidents/history.db").write_text("rubbish" * 100)
    assert "from a backup" in floodwall(folder, "incidents", expect=1).stderr
    assert "SYN flood" in floodwall(folder, "detect", "a.pcap").stdout
