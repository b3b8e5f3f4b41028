"""The history: what is kept, what is deleted, and what is learned from it."""

import shutil
import sqlite3
import time
from contextlib import closing

import msgspec
from helpers import ROOT, champion, floodwall, floodwall_json, promote
from live import VICTIM, calls, stretch, watched_workspace
from pcaps import pcap

from floodwall.detection.features import FEATURES
from floodwall.detection.rule import by_rule
from floodwall.learning.incidents.model import fit_incident_model
from floodwall.learning.incidents.results import OnCases, pick
from floodwall.monitoring.history import cases, details, entries
from floodwall.monitoring.history.database import Database
from floodwall.monitoring.log import latest
from floodwall.pipeline import repro
from floodwall.runtime.bundle import VICTIM_MODEL
from floodwall.runtime.manifest import VictimModel
from floodwall.runtime.registry import Registry
from floodwall.service.daemon.keeper import remembered_exporters
from floodwall.workspace.folder import Workspace

FIXTURE = ROOT / "tests/history1/history.db"  # never regenerate or edit it


def with_the_fixture(folder):
    (folder / "incidents").mkdir()
    return Database(shutil.copy(FIXTURE, folder / "incidents/history.db"))


def test_a_history_of_format_1_opens_whole_and_its_ban_can_be_lifted(tmp_path):
    """It has a confirmed flood whose ban still stands, a dismissed one, and an exporter's template."""
    database = with_the_fixture(folder := watched_workspace(tmp_path))
    flood, alarm = sorted(floodwall_json(folder, "incidents"), key=lambda entry: entry["word"])
    assert (flood["victim"], flood["word"], alarm["word"]) == (VICTIM, "confirmed", "dismissed")
    assert "tcp-syn" in floodwall_json(folder, "incidents", "show", flood["id"])["rules"][0]["tcpdump"]
    assert list(details.dismissed(database)) == [alarm["id"]]
    assert cases.evidence(database).select(FEATURES).null_count().sum_horizontal()[0] == 0
    assert set(cases.records(database)["family"]) == {"benign", "confirmed flood"}
    assert remembered_exporters(database)[0].templates[0][2].least_bytes == 46
    floodwall(folder, "incidents", "unban", flood["id"])
    assert calls(folder) == [f"{VICTIM} unban"]

    with closing(sqlite3.connect(database.path)) as connection:
        connection.execute("PRAGMA user_version = 2")
    assert "Upgrade" in floodwall(folder, "incidents", expect=2).stderr


def test_retention_deletes_the_oldest_and_spares_cases_and_open_incidents(tmp_path, monkeypatch):
    database, now = with_the_fixture(tmp_path), time.time()
    like = details.load(database, entries.latest(database)[0])

    def add(name, days, has_ended=True):
        monkeypatch.setattr(time, "time", lambda: now - days * entries.DAY)
        entry = msgspec.structs.replace(
            like.entry, id=name, onset=time.time(), ended=time.time() if has_ended else None
        )
        details.save(database, [msgspec.structs.replace(like, entry=entry)])
        monkeypatch.undo()

    def kept():
        return [entry.id for entry in entries.latest(database) if not entry.word]

    for number in range(300):
        add(f"{number}", number + 0.5)
    add("open", 500, has_ended=False)
    entries.prune(database, 250, 1000)
    assert kept() == [*map(str, range(250)), "open"]
    entries.prune(database, 250, database.path.stat().st_size / 2**21)
    assert 20 < len(kept()) <= 151 and kept() == [*map(str, range(len(kept()) - 1)), "open"]
    assert sum(bool(entry.word) for entry in entries.latest(database)) == 2


def test_no_judge_that_misses_a_confirmed_incident_ships(workspace):
    told = cases.evidence(database := with_the_fixture(workspace))
    (confirmed,) = told.filter("attack")["incident"].unique()
    assert cases.misjudged(by_rule, told, attack=True) == []
    assert cases.misjudged(lambda features: 0 * features.packets, told, attack=True) == [confirmed]
    caught, missed = (OnCases(1, missing, 0, []).figures for missing in ([], [confirmed]))
    assert pick({"rule": missed, "model": caught}, {})[0] == "model"

    # As if an earlier champion's model had caught what the rule calls too slow.
    stored = details.load(database, entries.find(database, confirmed))
    stored.details.judged["packets"] = [10] * len(stored.details.judged["packets"])
    details.save(database, [stored])
    first = floodwall_json(workspace, "models")["champion"]
    promote(workspace, threshold=0.9)
    assert f"misses the confirmed incident {confirmed}" in floodwall(workspace, "promote", first, expect=2).stderr
    repro.prepare(Workspace(workspace))
    assert repro.has_new_data(Workspace(workspace))
    assert f"It misses {confirmed}" in floodwall(workspace, "run", expect=1).stderr


def test_a_rollback_does_not_lose_a_confirmed_incident_unless_forced(workspace):
    told, first = cases.evidence(database := with_the_fixture(workspace)), champion(workspace)
    (confirmed,) = told.filter("attack")["incident"].unique()
    graph = fit_incident_model(told.with_columns(~told["attack"]), 0).fitted.export().SerializeToString()
    blind = promote(workspace, {VICTIM_MODEL: graph}, victim=VictimModel(list(FEATURES)))
    promote(workspace, threshold=0.9)
    floodwall(workspace, "rollback")  # from one that misses it too
    assert champion(workspace) == blind.version

    registry = Registry.of(Workspace(workspace))
    registry.promote(first)
    assert f"misses the confirmed incident {confirmed}" in floodwall(workspace, "rollback", expect=2).stderr
    assert champion(workspace) == first
    floodwall(workspace, "rollback", "--force")
    assert champion(workspace) == blind.version

    database.close()
    database.path.write_bytes(b"no database" * 1000)
    assert "not checked" in floodwall(workspace, "rollback").stderr and champion(workspace) == first


def test_vouching_labels_the_log_but_not_the_time_of_an_incident(tmp_path):
    folder, database = watched_workspace(tmp_path), Database(Workspace(tmp_path).history)
    assert "floodwall watch" in floodwall(folder, "vouch", expect=2).stderr
    (folder / "calm.pcap").write_bytes(pcap(stretch([], 30, time.time(), 0)))
    with (folder / "calm.pcap").open("rb") as capture:
        floodwall(folder, "watch", "-", stdin=capture)
    assert "labelled benign" in floodwall(folder, "vouch").stdout
    rows, logged = cases.records(database), latest(folder / "traffic", 10_000)
    assert rows.height == logged.height > 500 and set(rows["family"]) == {"benign"}
    assert rows["split"].unique(maintain_order=True).to_list() == ["train", "validation", "test"]

    stored = details.load(fixture := with_the_fixture(tmp_path / "traffic"), entries.latest(fixture)[0])
    details.save(
        database,
        [
            msgspec.structs.replace(
                stored, entry=msgspec.structs.replace(stored.entry, onset=time.time() - 9, ended=None)
            )
        ],
    )
    assert "only 0 records" in floodwall(folder, "vouch", expect=2).stderr
