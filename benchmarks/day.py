"""The daemon at 200,000 flow records a second: through a simulated day, on loopback, and with a long history."""

import shutil
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import httpx
import msgspec
import psutil

from benchmarks import hours, pages, routers
from benchmarks.live import metric
from benchmarks.rig import FLOODWALL, ROOT, Rig, cost, resident, served
from experiments.lab import Table, table
from floodwall.pipeline.scaffold import create
from floodwall.runtime.registry import Registry
from floodwall.workspace.folder import Workspace

RATE, SECONDS, FLOODS, INCIDENTS = 200_000, 60, 10, 100_000  # the floods are of each hour
MOST_MB, MOST_MS, REPEATS = 2000, 200, 10
MAX_GROWTH = 1.05  # from the second quarter of the day to the last; the first fills the tables
CALM_RATE, CALM_SECONDS, MORE_LAG = 1000, 5, 1  # a rate that shows the usual lag; and the seconds allowed beyond that
PROTOCOL = "NetFlow v9"
EACH = routers.A_DATAGRAM[PROTOCOL]


def _workspace(rig: Rig, name: str, settings: str) -> Workspace:
    folder = create(rig.scratch / name, None).root
    (folder / "params.yaml").write_text(settings)
    shutil.copytree(Registry.of(rig.workspace).home, Registry.of(workspace := Workspace(folder)).home)
    return workspace


def _simulated(rig: Rig, workspace: Workspace) -> Table:
    rate, floods = max(rig.scaled(RATE), CALM_RATE), rig.scaled(FLOODS)
    whole = cost([sys.executable, "-m", hours.__name__, workspace.root, rate, floods], ROOT)
    day = msgspec.json.decode((workspace.root / "hours.json").read_bytes(), type=list[hours.Hour])
    early, late = (max(hour.megabytes for hour in quarter) for quarter in (day[6:12], day[18:]))
    peak, missed = max(whole.megabytes, *(hour.megabytes for hour in day)), sum(hour.missed for hour in day)
    rig.require(late <= MAX_GROWTH * early and peak <= MOST_MB, f"flat memory under {MOST_MB} MB over the day")
    rig.require(not missed, "an incident for every flood of the day")
    note = (
        f"Each hour has {hours.BURST} s at {rate:,} records a second with {floods} floods, and otherwise "
        f"{hours.TRICKLE:,} records every 10 s. That makes {day[-1].records:,} records, which took "
        f"{whole.seconds:.0f} s, and the baselines counted {day[-1].watched / 3600:.1f} hours. It missed {missed} of "
        f"{floods * len(day)} floods. Memory peaked at {early:,.0f} MB in the second quarter of the day, at "
        f"{late:,.0f} MB in the last, and at {peak:,.0f} MB in all."
    )
    rows = [[at, hour.megabytes, hour.baselines, hour.raised, hour.stored] for at, hour in enumerate(day, 1)]
    return table("A simulated day", ("Hour", "Peak MB", "Baselines", "Incidents so far", "Stored"), rows, note)


def _at_full_rate(
    rig: Rig, port: int, console: httpx.Client, daemon: psutil.Process, paths: list[str]
) -> tuple[Table, dict[str, float]]:
    """And the longest that each page took meanwhile. One is asked for each second."""
    rate, seconds, web = max(rig.scaled(RATE), CALM_RATE), max(rig.scaled(SECONDS), 12), console.base_url.port or 0
    datagrams = routers.ordinary(PROTOCOL, 10 * rate)
    sent = routers.send(datagrams, port, CALM_RATE / EACH, CALM_SECONDS) * CALM_SECONDS
    usual, lag, peak, slowest, turns = metric("lag_seconds", web), 0.0, 0.0, dict.fromkeys(paths, 0.0), cycle(paths)
    busy = sum(daemon.cpu_times()[:2])
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(routers.send, datagrams, port, rate / EACH, seconds)
        while not sending.done():
            lag, peak = max(lag, metric("lag_seconds", web)), max(peak, resident(daemon))
            path = next(turns)
            slowest[path] = max(slowest[path], pages.milliseconds(console, path))
            time.sleep(1)
    cores, reached = (sum(daemon.cpu_times()[:2]) - busy) / seconds, sending.result()
    time.sleep(MORE_LAG)
    lost = round(sent + reached * seconds) * EACH - round(metric("input_total", web))
    rig.require(reached * EACH > 0.99 * rate and not lost, f"no loss at {rate:,} records a second")
    rig.require(0 < lag <= usual + MORE_LAG, "no falling behind")
    rig.require(peak <= MOST_MB, f"{MOST_MB} MB for the daemon")
    headings = ("Records a second", "Lost", f"Lag at {CALM_RATE:,} a second", "Longest lag", "Cores", "Peak MB")
    row = [round(reached * EACH), lost, f"{usual:.1f} s", f"{lag:.1f} s", f"{cores:.2f}", peak]
    return table(f"{seconds} seconds of {PROTOCOL} on loopback", headings, [row]), slowest


def _live(rig: Rig, like: Workspace) -> list[Table]:
    workspace = _workspace(rig, "live", f"detect: {{own_networks: [{routers.NETWORK}]}}\n")
    count = rig.scaled(INCIDENTS)
    paths = pages.paths(count, pages.fill(workspace.history, count, like.history))
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with (
        served([*FLOODWALL, "watch", f"--listen={port}"], workspace.root, rig.scratch / "watch.log") as (web, daemon),
        httpx.Client(base_url=f"http://127.0.0.1:{web}", trust_env=False, timeout=30) as console,
    ):
        first = {path: pages.milliseconds(console, path) for path in paths.values()}
        later = {path: max(pages.milliseconds(console, path) for _ in range(REPEATS)) for path in first}
        rig.require(len(console.get(f"/v1/incidents?offset={count - 1}").json()) == 1, "every incident kept")
        at_full_rate, loaded = _at_full_rate(rig, port, console, daemon, list(first))
    rig.require(max(*first.values(), *later.values()) <= MOST_MS, f"{MOST_MS} ms for each page")
    headings = ("Milliseconds", "The first request", f"The slowest of {REPEATS} more", "The slowest under the load")
    rows = [[name, *(round(times[path]) for times in (first, later, loaded))] for name, path in paths.items()]
    return [at_full_rate, table(f"The console with {count:,} stored incidents", headings, rows)]


def run(rig: Rig) -> list[Table]:
    workspace = _workspace(rig, "day", hours.SETTINGS)
    day = _simulated(rig, workspace)
    return [day, *_live(rig, workspace)]
