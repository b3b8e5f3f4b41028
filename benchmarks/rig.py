"""What the benchmarks share: a trained workspace, a scratch folder, and ways to time a process or a call."""

import os
import platform
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import numpy as np
import psutil

from floodwall.pipeline.artifacts import Artifacts
from floodwall.pipeline.scaffold import create
from floodwall.records.schema import Array
from floodwall.runtime.registry import Registry
from floodwall.support.errors import RunError
from floodwall.support.parallel import CORES
from floodwall.support.processes import child
from floodwall.workspace.folder import Workspace

ROOT = Path(__file__).parents[1]
PEERS = ROOT / "benchmarks" / "peers"
FLOODWALL = (sys.executable, "-m", "floodwall")


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the process and its children together
    output: str


class Race(NamedTuple):
    work: str
    peer: str
    ours: str  # both as they are shown
    theirs: str
    ratio: float  # how many times faster Floodwall is
    must: float | None


def resident(process: psutil.Process) -> float:
    """Megabytes, with its children."""
    with suppress(psutil.Error):
        return sum(one.memory_info().rss for one in (process, *process.children(recursive=True))) / 1e6
    return 0


def cost(command: Sequence[object], folder: Path, exits: Sequence[int] = (0,)) -> Cost:
    """Of a whole process, from its start to its exit."""
    with tempfile.TemporaryFile("w+") as log:
        started, peak = time.perf_counter(), 0.0
        process = psutil.Popen([str(word) for word in command], cwd=folder, stdout=log, stderr=log)
        polls = 0
        while process.poll() is None:
            time.sleep(0.005)
            if (polls := polls + 1) % 20 == 0:
                peak = max(peak, resident(process))
        seconds = time.perf_counter() - started
        log.seek(0)
        if process.returncode not in exits:
            raise RunError(f"{' '.join(map(str, command))} failed:\n{log.read()[-3000:]}")
        return Cost(seconds, peak, log.read())


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def in_turns(measures: Sequence[Callable[[], Any]], turns: int) -> Array:
    """The median of each. They take turns, since a shared machine's speed can halve from one minute to the next."""
    return np.asarray(np.median([[measure() for measure in measures] for _ in range(turns)], axis=0))


@contextmanager
def served(command: Sequence[str], folder: Path, log: Path) -> Iterator[tuple[int, psutil.Process]]:
    """A server on a free loopback port, once it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = [*command, "--host", "127.0.0.1", "--port", str(port)]
    env = dict(os.environ, BENTOML_HOME=str(log.parent / "bentoml"))
    with log.open("wb") as output, child(words, folder, env, output, own_session=True) as server:
        for _ in range(600):
            with suppress(httpx.TransportError):
                if httpx.get(f"http://127.0.0.1:{port}/readyz", trust_env=False).is_success:
                    time.sleep(3)  # for the other workers
                    yield port, psutil.Process(server.pid)
                    return
            time.sleep(0.2)
        raise RunError(f"{' '.join(words)} did not start:\n{log.read_text()[-3000:]}")


@dataclass
class Rig:
    workspace: Workspace
    scratch: Path
    size: float
    only: str
    missed: list[str] = field(default_factory=list)

    @property
    def artifacts(self) -> Artifacts:
        return Artifacts(self.workspace)

    @property
    def conditions(self) -> str:
        info = Path("/proc/cpuinfo")
        named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
        champion = Registry.of(self.workspace).champion()
        return (
            f"On {CORES} cores of {named[1] if named else platform.machine()}, at {self.size:g} of the full size. The "
            f"champion is {champion.manifest.name}, trained on {Path(self.workspace.params.data.source).name}."
        )

    def scaled(self, amount: float) -> int:
        return max(round(amount * self.size), 1)

    def floodwall(self, *arguments: object) -> Cost:
        return cost([*FLOODWALL, *arguments], self.workspace.root)

    def require(self, met: bool, target: str) -> None:
        if not met:
            self.missed.append(target)


@contextmanager
def rig(data: Path | None, size: float, only: str) -> Iterator[Rig]:
    """The workspace is kept, so that DVC trains it only once. The inputs are deleted."""
    workspace = create(ROOT / "build" / "bench" / ("real" if data else "simulated"), data)
    if subprocess.run([*FLOODWALL, "run"], cwd=workspace.root, stdout=sys.stderr).returncode:
        raise RunError("The benchmarks need a champion, and its training failed.")
    with tempfile.TemporaryDirectory(prefix=".inputs-", dir=workspace.root.parent) as scratch:
        yield Rig(workspace, Path(scratch), size, only)
