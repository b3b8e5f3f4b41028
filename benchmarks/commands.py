"""Every command, on a small and a large input."""

from pathlib import Path

import numpy as np

from benchmarks.inputs import varied, write_csv, write_pcap
from benchmarks.rig import FLOODWALL, Rig, cost
from experiments.lab import Table, table
from floodwall.pipeline.scaffold import create

LIMITS = {"--help": 0.3, "score": 1.0}  # seconds, on the small input
RUN_LIMIT = 300


def run(rig: Rig) -> list[Table]:
    rng, out = np.random.default_rng(1), rig.scratch / "out.parquet"
    records, sizes = rig.artifacts.table("ingested/validation"), (1000, rig.scaled(1_000_000))
    files = [write_csv(rig.scratch / f"{rows}.csv", varied(records, rows, rng)) for rows in sizes]
    captures = [write_pcap(rig.scratch / f"{packets}.pcap", False, packets) for packets in sizes]
    rows = []
    for command, inputs, more in (
        *((name, [], []) for name in ("--help", "models", "run", "package", "simulate")),
        *(("inspect", files, []), ("score", files, ["-o", out]), ("drift", files, []), ("detect", files, [])),
        *(("meter", captures, ["-o", out]), ("detect", captures, [])),
    ):
        calls = [[command, path, *more] for path in inputs] or [[command]]
        small = min(rig.floodwall(*calls[0]).seconds for _ in range(3 if command in LIMITS else 1))
        large = f"{rig.floodwall(*calls[1]).seconds:.1f} s" if inputs else None
        rig.require(small <= LIMITS.get(command, np.inf), f"{LIMITS.get(command)} s for {command}")
        about = {"run": ", with nothing to do"}.get(command, "") + (f" on {inputs[0].suffix[1:]}" if inputs else "")
        rows.append([f"`{command}`{about}", f"{small:.2f} s", large])

    source = rig.workspace.params.data.source
    fresh = create(rig.scratch / "fresh", Path(source) if Path(source).is_absolute() else None)
    whole = cost([*FLOODWALL, "run"], fresh.root)
    rig.require(whole.seconds <= RUN_LIMIT, f"{RUN_LIMIT} s for a whole run")
    rows.append(["`run`, from nothing", f"{whole.seconds:.0f} s", None])
    return [table("Commands", ("", "1,000 rows or packets, or none", f"{sizes[1]:,}"), rows)]
