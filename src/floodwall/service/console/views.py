"""What the console shows: the history, with what the daemon has in memory laid over it."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from floodwall.monitoring.history import details, entries
from floodwall.monitoring.history.database import StoreError
from floodwall.monitoring.history.details import Stored
from floodwall.monitoring.history.entries import Deed, Entry, UnknownIncidentError

if TYPE_CHECKING:
    from floodwall.service.daemon.daemon import Daemon


@dataclass(frozen=True)
class Report:
    title: str
    link: str
    summary: str
    written: float


@dataclass(frozen=True)
class Views:
    daemon: Daemon

    def _fresh(self, stored: list[Entry], in_memory: dict[str, Stored]) -> list[Entry]:
        return [
            msgspec.structs.replace(in_memory[one.id].entry, word=one.word, ban=one.ban, banned_until=one.banned_until)
            if one.id in in_memory
            else one
            for one in stored
        ]

    def latest(self, most: int, skipped: int = 0) -> list[Entry]:
        """Also on a full disk, when new ones are only in memory."""
        in_memory, stored = self.daemon.keeper.in_memory(), []
        with suppress(StoreError):
            stored = entries.latest(self.daemon.database, most, skipped)
        known, oldest = {one.id for one in stored}, stored[-1].onset if len(stored) == most else 0
        unsaved = [
            one.entry for key, one in in_memory.items() if key not in known and one.entry.onset > oldest and not skipped
        ]
        return sorted([*self._fresh(stored, in_memory), *unsaved], key=lambda entry: -entry.onset)[:most]

    def still_open(self) -> list[Entry]:
        """The strongest first."""
        in_memory, stored = self.daemon.keeper.in_memory(), []
        with suppress(StoreError):
            stored = [one for one in entries.still_open(self.daemon.database) if one.id in in_memory]
        found = {key: one.entry for key, one in in_memory.items()} | {
            one.id: one for one in self._fresh(stored, in_memory)
        }
        return sorted((one for one in found.values() if not one.ended), key=lambda entry: -entry.bits_per_second)

    def still_banned(self) -> list[Entry]:
        with suppress(StoreError):
            return [one for one in entries.banned(self.daemon.database) if one.ended]
        return []

    def one(self, incident: str) -> tuple[Stored, list[Deed]]:
        database, in_memory = self.daemon.database, self.daemon.keeper.in_memory()
        try:
            (entry,) = self._fresh([entries.find(database, incident)], in_memory)
            stored, deeds = in_memory.get(entry.id) or details.load(database, entry), entries.deeds(database, entry.id)
        except StoreError, UnknownIncidentError:
            if incident not in in_memory:
                raise
            return in_memory[incident], []
        return msgspec.structs.replace(stored, entry=entry), deeds

    def reports(self) -> list[Report]:
        workspace, found = self.daemon.workspace, []
        with suppress(OSError, ValueError, KeyError):  # a run may be writing them
            written, decision = (workspace.reports / "index.html").stat().st_mtime, workspace.build / "decision.json"
            found.append(
                Report("The latest training run", "index.html", json.loads(decision.read_bytes())["text"], written)
            )
        with suppress(OSError, ValueError, KeyError):
            latest = max(workspace.reports.glob("drift/[0-9]*.json"))
            status = f"Its status is {json.loads(latest.read_bytes())['status'].replace('_', ' ')}."
            found.append(Report("The latest drift check", f"drift/{latest.stem}.html", status, latest.stat().st_mtime))
        return found
