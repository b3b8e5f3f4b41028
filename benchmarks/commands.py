"""Every command, on a small and a large input."""

from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from benchmarks import logs
from benchmarks.inputs import varied, write_csv, write_pcap
from benchmarks.rig import FLOODWALL, Rig, cost
from experiments.lab import Table, table
from floodwall.pipeline.scaffold import create
from floodwall.runtime.registry import Registry
from floodwall.simulation.ipfix import as_capture

LIMITS = {"--help": 0.3, "score": 1.0}  # seconds, on the small input
RUN_LIMIT = 300
# What each kind of input is given to.
READERS = {
    "CSV records": ("inspect", "score", "compare", "drift", "detect"),
    "packets": ("score", "meter", "detect", "learn"),
    "IPFIX": ("inspect", "meter", "detect", "learn"),
    "a Zeek log": ("inspect", "meter", "detect", "learn"),
    "goflow2's JSON": ("inspect", "meter", "detect", "learn"),
}


def _inputs(rig: Rig, size: int) -> dict[str, Path]:
    rng, folder = np.random.default_rng(1), rig.scratch / str(size)
    folder.mkdir(exist_ok=True)
    flows = logs.ordinary_flows(size)
    (folder / "ipfix.pcap").write_bytes(as_capture(flows))
    paths = (
        write_csv(folder / "records.csv", varied(rig.artifacts.table("ingested/validation"), size, rng)),
        write_pcap(folder / "packets.pcap", False, size),
        folder / "ipfix.pcap",
        logs.write_zeek(folder / "conn.log", flows),
        logs.write_goflow2(folder / "goflow2.json", flows),
    )
    return dict(zip(READERS, paths, strict=True))


def _seconds(rig: Rig, command: str, path: Path) -> float:
    if command == "learn":  # elsewhere, or the later runs of `detect` would have its baselines
        return cost([*FLOODWALL, command, path], create(Path(mkdtemp(dir=rig.scratch)), None).root).seconds
    before = [Registry.of(rig.workspace).current()] * (command == "compare")
    after = ["-o", rig.scratch / "out.parquet"] * (command in ("score", "meter"))
    return rig.floodwall(command, *before, path, *after).seconds


def run(rig: Rig) -> list[Table]:
    sizes, rows = (1000, rig.scaled(1_000_000)), list[list[str | None]]()
    for command in ("--help", "models", "incidents", "run", "package", "simulate"):
        seconds = min(rig.floodwall(command).seconds for _ in range(2))
        rig.require(seconds <= LIMITS.get(command, np.inf), f"{LIMITS.get(command)} s for {command}")
        rows.append([f"`{command}`" + ", with nothing to do" * (command == "run"), f"{seconds:.2f} s", None])
    small, large = (_inputs(rig, size) for size in sizes)
    for kind, command in ((kind, command) for kind, commands in READERS.items() for command in commands):
        seconds = min(_seconds(rig, command, small[kind]) for _ in range(2))  # the first may compile
        rig.require(seconds <= LIMITS.get(command, np.inf), f"{LIMITS.get(command)} s for {command} on {kind}")
        rows.append([f"`{command}` on {kind}", f"{seconds:.2f} s", f"{_seconds(rig, command, large[kind]):.1f} s"])

    source = rig.workspace.params.data.source
    fresh = create(rig.scratch / "fresh", Path(source) if Path(source).is_absolute() else None)
    whole = cost([*FLOODWALL, "run"], fresh.root)
    rig.require(whole.seconds <= RUN_LIMIT, f"{RUN_LIMIT} s for a whole run")
    rows.append(["`run`, from nothing", f"{whole.seconds:.0f} s", None])
    return [table("Commands", ("", "1,000 rows, packets or flows, or none", f"{sizes[1]:,}"), rows)]
