"""The real daemon, decoder and stores through 24 hours of a simulated clock, in a process of their own.

A day at the full rate is 17 billion records, so it is thinned. Each hour ends with a burst at the full rate, which has
the floods. The rest of it has a few records every ten seconds, which is the longest gap that the baselines count as
watched. Once an hour the process's clock is put forward, so that bans, saves and retention fall due.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import msgspec
import numpy as np
import psutil

from benchmarks import routers
from floodwall.detection.baselines import LONGEST_GAP
from floodwall.detection.flow_input import Arrived
from floodwall.records.addresses import V4, address_text
from floodwall.service.daemon.daemon import Daemon
from floodwall.service.daemon.inputs import steps_ahead
from floodwall.service.daemon.warming import warm_up
from floodwall.sources.exports.datagrams import DATAGRAM, Datagrams
from floodwall.sources.exports.decoder import Decoder
from floodwall.support.startup import collect_garbage_less_often, keep_freed_memory
from floodwall.workspace.folder import Workspace

HOURS, HOUR = 24, 3600
BURST, BATCH = 6, 0.1  # seconds
TRICKLE = 50 * routers.A_DATAGRAM["NetFlow v9"]  # records
OUTBOUND = 0.25  # of the conversations. Their servers are what fills the table of baselines, and turns it over
FLOOD_RATE, FLOOD_ONSET = 2800, 2  # records a second at each victim; and seconds into the burst
# Retention is short, so that the history and the traffic log turn over within the day.
SETTINGS = f"""
detect: {{own_networks: [{routers.NETWORK}]}}
actions: {{dry_run: true, flowspec: true}}
watch: {{keep_days: 0.25}}
serve: {{log_mb: 1}}
"""


class Hour(msgspec.Struct):
    """As things stood at its end."""

    megabytes: float  # the most that was seen in it
    records: int
    watched: float  # seconds, by the baselines' own clock
    baselines: int
    raised: int
    missed: int  # of its floods
    stored: int


class _Clock:
    """In place of the system's two. It runs as they do, and can be put forward."""

    def __init__(self) -> None:
        self._wall, self._monotonic, self._ahead = time.time, time.monotonic, 0.0

    def time(self) -> float:
        return self._wall() + self._ahead

    def monotonic(self) -> float:
        return self._monotonic() + self._ahead

    def skip_to(self, moment: float) -> None:
        self._ahead += max(moment - self.time(), 0)


class _Day:
    def __init__(self, daemon: Daemon, clock: _Clock, rate: int, floods: int) -> None:
        self._daemon, self._clock, self._rate, self._floods = daemon, clock, rate, floods
        self._rng, self._decoder = np.random.default_rng(0), Decoder(live=True)
        daemon.feeds.decoder, daemon.feeds.pace.is_live = self._decoder, True
        self.hours: list[Hour] = []

    def _arrive(self, payloads: list[bytes], since: float, until: float) -> Iterator[Arrived]:
        rows, sizes = np.zeros(len(payloads), DATAGRAM), np.fromiter(map(len, payloads), int)
        rows["end"], rows["arrived"] = sizes.cumsum(), np.linspace(since, until, len(rows), endpoint=False) * 1e6
        rows["at"], rows["exporter_lo"] = rows["end"] - sizes, V4 | 0x7F000001
        self._daemon.feeds.hear()
        for flows in self._decoder.decode(Datagrams(np.frombuffer(b"".join(payloads), np.uint8), rows)):
            self._daemon.feeds.count += len(flows)
            yield Arrived(flows, flows.has_traffic & flows.has_destination)

    def _trickle(self, since: float, until: float) -> Iterator[Arrived]:
        for moment in np.arange(since, until, LONGEST_GAP).tolist():
            yield from self._arrive(routers.in_and_out(TRICKLE, OUTBOUND, self._rng), moment, moment)

    def _burst(self, since: float, victims: list[int]) -> Iterator[Arrived]:
        for passed in np.arange(0, BURST, BATCH).tolist():
            payloads = routers.in_and_out(round(self._rate * BATCH), OUTBOUND, self._rng)
            for victim in victims if passed >= FLOOD_ONSET else ():
                payloads += routers.netflow_flood(victim, round(FLOOD_RATE * BATCH), self._rng)
            shuffled = [payloads[at] for at in self._rng.permutation(len(payloads))]
            yield from self._arrive(shuffled, since + passed, since + passed + BATCH)

    def _hour(self, since: float) -> Iterator[Arrived]:
        daemon, process, peak, burst = self._daemon, psutil.Process(), 0.0, since + HOUR - BURST
        victims = (256 + self._rng.choice(routers.HOSTS, self._floods, replace=False)).tolist()
        self._clock.skip_to(burst)
        for part in (self._trickle(since + LONGEST_GAP, burst), self._burst(burst, victims)):
            for arrived in part:
                yield arrived
                peak = max(peak, process.memory_info().rss / 1e6)
        attacked = {str(incident.target) for incident in daemon.engine.watch.tracker.incidents}
        baselines = daemon.engine.watch.observer.baselines
        hour = Hour(
            megabytes=peak,
            records=daemon.feeds.count,
            watched=baselines.clock,
            baselines=baselines.table.used,
            raised=daemon.engine.told["start"],
            missed=sum(address_text(0, V4 | routers.FIRST_HOST + victim) not in attacked for victim in victims),
            stored=daemon.database.rows("SELECT count(*) FROM incidents")[0][0],
        )
        self.hours.append(hour)

    def arrivals(self) -> Iterator[Arrived]:
        start = time.time()
        for hour in range(HOURS):
            yield from self._hour(start + hour * HOUR)


def _live_through(workspace: Workspace, rate: int, floods: int) -> list[Hour]:
    collect_garbage_less_often()
    keep_freed_memory()
    warm_up(with_packets=False, with_flows=True)
    clock = _Clock()
    with patch.multiple(time, time=clock.time, monotonic=clock.monotonic):
        daemon = Daemon(workspace, "a simulated day", as_json=False)
        day = _Day(daemon, clock, rate, floods)
        daemon.run(lambda: steps_ahead(day.arrivals()))
    return day.hours


if __name__ == "__main__":
    folder, rate, floods = sys.argv[1:]
    hours = _live_through(Workspace(Path(folder)), int(rate), int(floods))
    Path(folder, "hours.json").write_bytes(msgspec.json.encode(hours))
