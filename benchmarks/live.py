"""`watch` beside the real FastNetMon, each in turn on loopback in a network namespace with nothing else."""

import json
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks import routers
from benchmarks.rig import FLOODWALL, ROOT, Race, Rig
from experiments import fastnetmon
from floodwall.support.errors import RunError
from floodwall.support.processes import child

PORTS = {"sFlow": fastnetmon.PORT, "NetFlow v9": fastnetmon.NETFLOW_PORT}
CONSOLE = 8300
TRIAL_SECONDS, STEPS, LEAST, MOST = 6, 6, 12_500, 3_200_000  # records a second
FLOOD_RATES = (40_000, 100_000, 400_000, 1_000_000)  # packets a second; FastNetMon's threshold is 20,000


@contextmanager
def running(side: str, folder: Path) -> Iterator[psutil.Process]:
    """Both call the same hook."""
    fastnetmon.configure(folder, [routers.NETWORK])
    (folder / "bans").write_text("")
    (folder / "dvc.yaml").touch()
    (folder / "params.yaml").write_text(f"detect: {{own_networks: [{routers.NETWORK}], hook: [./hook]}}\n")
    ours = [*FLOODWALL, "watch", "--port", str(CONSOLE), *(f"--listen={port}" for port in PORTS.values())]
    with (
        (folder / "out").open("wb") as out,
        child(ours if side == "ours" else fastnetmon.COMMAND, folder, output=out) as process,
    ):
        for _ in range(600 if side == "ours" else 25):
            time.sleep(0.2)
            if b"Watching" in (folder / "out").read_bytes():
                break
        yield psutil.Process(process.pid)


def dropped() -> int:
    """By the kernel, for a full buffer, in this namespace."""
    names, values = re.findall(r"(?m)^Udp: (.*)", Path("/proc/net/snmp").read_text())
    return int(values.split()[names.split().index("RcvbufErrors")])


def metric(name: str, port: int = CONSOLE) -> float:
    text = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False, timeout=30).text
    return float(re.findall(rf"(?m)^floodwall_{name} (.*)", text)[0])


def _highest_rate(side: str, protocol: str, folder: Path) -> float:
    """Floodwall must also not fall behind, since its queue could hide a loss for a few seconds."""
    datagrams, each, low, high = routers.ordinary(protocol, 2_000_000), routers.A_DATAGRAM[protocol], LEAST, MOST
    with running(side, folder):
        routers.send(datagrams, PORTS[protocol], LEAST / each, 3)
        usual_lag = metric("lag_seconds") if side == "ours" else 0
        for _ in range(STEPS):
            rate, before = round((low * high) ** 0.5), dropped()
            reached = routers.send(datagrams, PORTS[protocol], rate / each, TRIAL_SECONDS) * each
            kept_up = dropped() == before and (side != "ours" or metric("lag_seconds") < usual_lag + 1)
            low, high = (rate, high) if kept_up and reached > 0.98 * rate else (low, rate)
            routers.send(datagrams, PORTS[protocol], LEAST / each, 1 if kept_up else 5)
    return low


def _delays(side: str, folder: Path) -> list[float]:
    """Seconds from a flood's first sample to the hook, over ordinary traffic. Each has a victim of its own."""
    each, onsets, rng = routers.A_DATAGRAM["sFlow"], {}, np.random.default_rng(0)
    with running(side, folder):
        background = (routers.ordinary("sFlow", 100_000), PORTS["sFlow"], 1000 / each, 6 + 2 * 6 * len(FLOOD_RATES))
        (sender := threading.Thread(target=routers.send, args=background)).start()
        time.sleep(5)
        for victim, rate in enumerate(2 * FLOOD_RATES, 1):
            flood = routers.syn_flood(victim, 8000)
            time.sleep(rng.random())
            onsets[f"10.0.0.{victim}"] = time.time()
            for part in range(10):
                if f"10.0.0.{victim} ban" not in (folder / "bans").read_text():
                    routers.send(flood[len(flood) // 10 * part :], PORTS["sFlow"], rate / routers.SAMPLING / each, 0.8)
        sender.join()
        bans = dict(re.findall(r"(\S+) ban (\S+)", (folder / "bans").read_text()))
    return [float(bans.get(victim, "nan")) - onset for victim, onset in onsets.items()]


def _measure() -> dict[str, list[object]]:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    found: dict[str, list[object]] = {work: [] for work in (*PORTS, "delays")}
    for work, side in ((work, side) for work in found for side in ("ours", "theirs")):
        with tempfile.TemporaryDirectory() as scratch:
            found[work].append(
                _delays(side, Path(scratch)) if work == "delays" else _highest_rate(side, work, Path(scratch))
            )
    return found


def daemon(rig: Rig) -> Iterator[Race]:
    command = ["unshare", "--map-root-user", "--net", sys.executable, "-m", __name__]
    found = json.loads(subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout)
    for protocol in PORTS:
        ours, theirs = found[protocol]
        shown = [f"{round(rate, -3):,} records a second" for rate in (ours, theirs)]
        yield Race(f"`watch`, {protocol} with no loss", "FastNetMon", shown[0], shown[1], ours / theirs, 2)
    if not (both := [pair for pair in zip(*found["delays"], strict=True) if not np.isnan(pair).any()]):
        raise RunError(f"No flood was caught by both: {found['delays']}")
    ours, theirs = (statistics.median(side) for side in zip(*both, strict=True))
    work = f"`watch`, from onset to the hook, on the {len(both)} of {2 * len(FLOOD_RATES)} floods that both catch"
    yield Race(work, "FastNetMon", f"{ours:.2f} s", f"{theirs:.2f} s", theirs / ours, 2)


if __name__ == "__main__":
    print(json.dumps(_measure()))
