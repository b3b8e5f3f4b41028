"""A long history, and the time that each of the console's pages takes with it."""

import time
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np
from msgspec.structs import replace

from benchmarks.rig import seconds_of
from floodwall.monitoring.history import details, entries
from floodwall.monitoring.history.database import Database
from floodwall.monitoring.history.details import Stored
from floodwall.service.console.app import A_PAGE

APART = 300  # seconds between onsets, so that 100,000 are within the default retention
WHOLE_EVERY = 100  # the others lack their samples, or watch.max_mb would not hold 100,000


def _copy(model: Stored, name: str, onset: float, is_whole: bool) -> Stored:
    entry = replace(model.entry, id=name, onset=onset, last_seen=onset + 60, ended=onset + 75)
    kept = model.details if is_whole else replace(model.details, sample=[], records={}, judged={})
    return Stored(entry, kept, model.quiets)


def fill(history: Path, count: int, like: Path) -> str:
    """With copies of an ended incident from another history, each with a lifted ban. Return a whole one's id."""
    with closing(Database(like)) as database:
        model = details.load(database, next(entry for entry in entries.latest(database) if entry.ended))
    names, now = [f"{number:012x}" for number in np.random.default_rng(0).choice(1 << 48, count, False)], time.time()
    copies = (_copy(model, name, now - APART * (at + 1), at % WHOLE_EVERY == 0) for at, name in enumerate(names))
    with closing(Database(history)) as database:
        details.save(database, copies)
        with database.writing() as connection:
            connection.execute("INSERT INTO bans SELECT id, '', '', ended, '{}', 0, ended FROM incidents")
            connection.execute("INSERT INTO actions SELECT id, onset, 'Placed hook.' FROM incidents")
            connection.execute("INSERT INTO actions SELECT id, ended, 'Lifted hook.' FROM incidents")
    return names[0]


def paths(count: int, incident: str) -> dict[str, str]:
    return {
        "The first screen": "/",
        "Its script": "/console.js",
        "The newest incidents": "/incidents",
        "The oldest incidents": f"/incidents?page={max(count // A_PAGE, 1)}",
        "One incident": f"/incidents/{incident}",
        "Its page for a customer": f"/incidents/{incident}/report",
        "1,000 incidents as JSON": "/v1/incidents",
        "One incident as JSON": f"/v1/incidents/{incident}",
        "The metrics": "/metrics",
    }


def milliseconds(client: httpx.Client, path: str) -> float:
    return 1000 * seconds_of(lambda: client.get(path).raise_for_status())
