"""`python -m experiments.records DATA WORKSPACE...`: champions' verdicts on the records of real captures.

A capture that is in a workspace's training data is left out of that workspace's figures.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

from experiments.field import RECORDED
from experiments.lab import markdown, table
from floodwall.detection.capture_records import read_capture
from floodwall.records.columns import columns_of
from floodwall.records.schema import CORE, Array, Columns
from floodwall.runtime.bundle import Bundle
from floodwall.runtime.registry import Registry
from floodwall.sources.folders import find_files
from floodwall.workspace.folder import Workspace

ORDINARY = {"Applications": "captures/benign", "Networks": "field/ordinary"}
HAND_RULE_PACKETS, HAND_RULE_FLOWS = 400, 200


def _records(path: Path) -> pl.DataFrame:
    return pl.concat(batch.details.with_columns(**batch.with_context) for batch in read_capture(path))


def _groups(data: Path) -> dict[str, dict[Path, Columns]]:
    groups = {
        name: {path.resolve(): columns_of(_records(path)) for path in sorted(data.glob(f"{folder}/*.*cap*"))}
        for name, folder in ORDINARY.items()
    }
    for name, (victim, onset) in RECORDED.items():
        records = _records(path := next(data.glob(f"*/attack/{name}*")))
        is_late = (pl.col("time") - pl.col("time").min()).dt.total_microseconds() >= onset * 1e6
        groups[name] = {path.resolve(): columns_of(records.filter(is_late, dst_ip=victim))}
    return groups


def by_hand(columns: Columns) -> Array:
    """The control: many new flows a second, or many packets, of any kind but real connections."""
    is_loud = (columns["context_flows"] >= HAND_RULE_FLOWS) | (columns["context_packets"] >= HAND_RULE_PACKETS)
    return is_loud & ~np.isin(columns["context_kind"], (0, 11))


def _flagged(bundle: Bundle, columns: Columns, with_context: bool) -> Array:
    return bundle.score(columns if with_context else {name: columns[name] for name in CORE}) > bundle.threshold


def _share(flagged: list[Array]) -> str:
    return f"{np.concatenate(flagged).mean():.2%}" if flagged else "trained on"


def main(data: Path, folders: list[Path]) -> None:
    groups, workspaces = _groups(data), [Workspace.find(folder) for folder in folders]
    for with_context in (True, False):
        rows = [[name, sum(len(one["duration"]) for one in files.values())] for name, files in groups.items()]
        for workspace in workspaces:
            bundle = Registry.of(workspace).champion()
            seen = {file.path.resolve() for file in find_files(workspace.root / workspace.params.data.source)[0]}
            for row, files in zip(rows, groups.values(), strict=True):
                row.append(_share([_flagged(bundle, one, with_context) for at, one in files.items() if at not in seen]))
        for row, files in zip(rows, groups.values(), strict=True) if with_context else ():
            row.append(_share(list(map(by_hand, files.values()))))
        headings = ["Traffic", "Records", *(folder.name for folder in folders), *["A hand rule"] * with_context]
        print(markdown([table(f"Records flagged, {'with' if with_context else 'without'} context", headings, rows)]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), list(map(Path, sys.argv[2:])))
