"""Bans, with real hooks and real tools, and with the clock of a test."""

import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import msgspec
import pytest
from helpers import ROOT
from live import REFLECTION, SYNS, VICTIM, bgp_session, calls, stretch, tool, watched_workspace
from servers import wait_for

from floodwall.detection.policy import Policy
from floodwall.detection.rule import by_rule
from floodwall.detection.watch import Watch
from floodwall.mitigation.orders import Actions
from floodwall.monitoring.history import entries
from floodwall.monitoring.history.database import Database
from floodwall.service.daemon.bans import Bans, wish_for
from floodwall.simulation.attacks import Attack
from floodwall.workspace.folder import Workspace

BAN, UNBAN = f"{VICTIM} ban", f"{VICTIM} unban"


def wishes(*attacks, seed=0):
    """The start and the end of each incident."""
    watch = Watch(by_rule, 2)
    events = watch.over(stretch(attacks, 1.5, time.time(), seed))
    return [wish_for(watch.tracker, watch.tracker.find(event.id), event) for event in events if event.event != "notice"]


@contextmanager
def banning(folder):
    workspace, database = Workspace(folder), Database(Workspace(folder).history)
    params = workspace.params
    bans = Bans(
        workspace, database, Actions.of(params.detect, params.actions, Policy.of(params.detect, folder).own.networks)
    )

    def follow(*given):
        for wish in given:
            bans.follow(wish)
        bans.settle(10)
        return [deed.text for deed in entries.deeds(database, given[0].event.id)]

    yield follow
    bans.close(1)


def test_a_ban_lasts_its_least_and_twice_that_when_it_recurs(tmp_path):
    with banning(folder := watched_workspace(tmp_path, detect={"min_ban_seconds": 1})) as follow:
        for number, least in enumerate((1, 2), 1):
            flood, began = wishes(SYNS, seed=number), time.monotonic()
            follow(*flood)
            wait_for(lambda: calls(folder) == [BAN, UNBAN] * number, 10, 0.02)  # noqa: B023
            assert time.monotonic() - began >= least


def test_a_second_pulse_shares_the_first_ones_ban(tmp_path):
    with banning(folder := watched_workspace(tmp_path, detect={"min_ban_seconds": 0.5})) as follow:
        (start, end), (again, _) = wishes(SYNS), wishes(SYNS, seed=1)
        follow(start, end, again)
        time.sleep(1)
        assert calls(folder) == [BAN]


def test_a_prefix_goes_only_to_its_own_hook_cut_to_the_own_networks_and_is_never_blackholed(tmp_path):
    start, _ = wishes(Attack("reflection", 8000, senders=3000, size=400, host_bits=10))
    assert start.event.victim == "203.0.112.0/22"
    with banning(folder := watched_workspace(tmp_path, actions={"blackhole_mbps": 0, "gobgp": ["./hook"]})) as follow:
        assert "A prefix never goes to detect.hook" in follow(start)[0] and calls(folder) == []
    with banning(watched_workspace(folder, detect={"prefix_hook": ["./hook"]})) as follow:
        follow(start)
        assert calls(folder) == ["203.0.113.0/24 ban"]


def test_nothing_is_done_outside_the_own_networks_past_the_cap_or_in_a_dry_run(tmp_path):
    first, second, outside = wishes(SYNS, (SYNS, 1), (SYNS, 1 << 16))[:3]
    first, second, outside = sorted((first, second, outside), key=lambda wish: wish.victim)
    with banning(folder := watched_workspace(tmp_path, actions={"max_rules": 1})) as follow:
        assert "not in detect.own_networks" in follow(outside)[0]
        follow(first)
        assert "actions.max_rules" in follow(second)[0] and calls(folder) == [BAN]
        follow(first._replace(event=msgspec.structs.replace(first.event, event="end")))
        assert sorted(calls(folder)[1:]) == [UNBAN, "203.0.113.11 ban"]
    (trial := tmp_path / "trial").mkdir()
    with banning(watched_workspace(trial, actions={"dry_run": True, "nftables": True})) as follow:
        done = follow(first)
        assert f"Placed dry run of hook {VICTIM}." in done and len(done) == 2 and calls(trial) == []


def test_a_hook_that_fails_or_hangs_is_tried_again(tmp_path):
    body = "[ -e failed ] || { touch failed; exit 3; }; [ -e hung ] || { touch hung; sleep 60; }"
    with banning(folder := watched_workspace(tmp_path, body, detect={"hook_seconds": 0.5})) as follow:
        assert "exited with 3" in follow(wishes(SYNS)[0])[0]
        wait_for(lambda: calls(folder) == [BAN], 20)


def test_closing_waits_for_a_slow_hook_however_many_turns_pass_unseen(tmp_path, monkeypatch):
    # On a busy machine, the thread that waits may sleep through several turns.
    monkeypatch.setattr("floodwall.service.daemon.bans.TURN", 0.0001)
    with banning(folder := watched_workspace(tmp_path, "sleep 0.5")) as follow:
        start, end = wishes(SYNS)
        assert follow(start) == [f"Placed hook {VICTIM}."]
        follow(end)
        assert calls(folder) == [BAN, UNBAN]


def test_blackhole_routes_reach_a_peer_and_only_for_a_strong_flood(tmp_path):
    with bgp_session(tmp_path) as (gobgp, received):
        folder = watched_workspace(tmp_path, detect={"hook": []}, actions={"blackhole_mbps": 5, "gobgp": gobgp})
        with banning(folder) as follow:
            (start, end), weak = wishes(REFLECTION), wishes((SYNS, 1))[0]
            follow(weak, start)
            (route,) = wait_for(lambda: received("ipv4"), 10)
            assert f"{VICTIM}/32" in route and "192.0.2.1 " in route and "blackhole, no-export" in route
            follow(end)
            wait_for(lambda: not received("ipv4"), 10)


def test_a_second_vector_past_the_cap_takes_away_nothing_that_is_in_force(tmp_path):
    actions = {"blackhole_mbps": 5, "flowspec": True, "max_rules": 1, "gobgp": ["./hook"]}
    with banning(watched_workspace(tmp_path, detect={"hook": []}, actions=actions)) as follow:
        first, both = wishes(REFLECTION)[0], wishes(SYNS, REFLECTION)[0]
        rules = sorted(both.rules, key=lambda rule: rule.match.vector)
        done = follow(first._replace(rules=rules[1:])) and follow(first._replace(rules=rules))
    assert [text.split()[0] for text in done] == ["Placed", "Placed", "Not"]


def test_a_flood_that_is_only_partly_seen_after_a_restart_keeps_all_that_was_placed(tmp_path):
    actions = {"blackhole_mbps": 5, "flowspec": True, "gobgp": ["./hook"]}
    folder, both = watched_workspace(tmp_path, detect={"hook": []}, actions=actions), wishes(SYNS, REFLECTION)[0]
    with banning(folder) as follow:
        placed = follow(both)
    with closing(sqlite3.connect(folder / "incidents/history.db")) as history, history:
        for table in ("bans", "placements"):  # this process still holds the first one's lock
            history.execute(f"UPDATE {table} SET owner = 'gone'")
    with banning(folder) as follow:
        assert follow(both._replace(rules=both.rules[:1], mbps=0.1)) == placed and len(placed) == 3


def test_only_the_last_of_two_processes_lifts_what_both_have_placed(tmp_path):
    with banning(folder := watched_workspace(tmp_path)) as one, banning(folder) as other:
        (start, end), (again, its_end) = wishes(SYNS), wishes(SYNS, seed=1)
        one(start), other(again), one(end)
        assert calls(folder) == [BAN, BAN]
        other(its_end)
        assert calls(folder) == [BAN, BAN, UNBAN]


def in_a_namespace(folder):
    def ruleset():
        return subprocess.run([tool("nft"), "list", "ruleset"], capture_output=True, text=True, check=True).stdout

    subprocess.run([tool("nft"), "add table inet theirs"], check=True)
    with banning(watched_workspace(folder, actions={"nftables": True, "nft": [tool("nft")]})) as follow:
        start, end = wishes(SYNS, REFLECTION)
        follow(start)
        assert ruleset().count(f"ip daddr {VICTIM}") == 2 and "udp sport 53" in ruleset()
        follow(end)
        assert "chain" not in ruleset() and "table inet theirs" in ruleset()


def test_nftables_rules_come_and_go_in_a_table_of_their_own(tmp_path):
    tool("nft")
    script = (
        f"import sys, pathlib; sys.path[:0] = {[str(ROOT / 'tests'), str(ROOT / 'tests/service')]}; import test_bans; "
    )
    script += "test_bans.in_a_namespace(pathlib.Path(sys.argv[1]))"
    subprocess.run(["unshare", "--map-root-user", "--net", sys.executable, "-c", script, tmp_path], check=True)


@pytest.mark.parametrize("path", sorted((ROOT / "deploy").iterdir()), ids=lambda path: path.name)
def test_the_real_tools_accept_what_is_shipped_for_them(path, tmp_path):
    if path.suffix == ".yml":
        command = [tool("promtool"), "check", "rules", path]
    else:
        (unit := tmp_path / path.name).write_text(path.read_text().replace("/opt/floodwall", sys.prefix))
        command = [tool("systemd-analyze"), "verify", unit]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and not done.stderr, done.stderr
