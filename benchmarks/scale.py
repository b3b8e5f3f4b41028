"""How time and memory grow from 1 to 10 million rows or packets, and the whole pipeline at CICDDoS2019's shape."""

import shutil
import sys
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.inputs import varied, write_csv, write_pcap
from benchmarks.rig import FLOODWALL, Cost, Rig, cost
from experiments.lab import Table, markdown, table
from floodwall.learning.datasets.labelled import SPLITS
from floodwall.pipeline.repro import stage_names
from floodwall.pipeline.scaffold import create
from floodwall.records.schema import CORE
from floodwall.support.files import read_json

FULL_ROWS = 70_000_000
FILES, LARGEST, ATTACKS_A_BENIGN, RARE_ROWS = 18, 2 / 7, 600, 100
FAMILIES = ("tftp", "dns", "ldap", "mssql", "netbios", "ntp", "snmp", "ssdp", "udp", "syn", "udplag", "portmap")
MAX_GROWTH, STREAMING_MB, PIPELINE_MB = 12, 2000, 4000


def _like_cicddos2019(rig: Rig, folder: Path, rows: int) -> None:
    """Every large family is over data.max_family_rows, which is the most that the pipeline can be given."""
    rng = np.random.default_rng(rows)
    # From every split, since a record's content decides which it lands in again.
    known = pl.concat(rig.artifacts.table(f"ingested/{name}").select(*CORE, "family", "attack") for name in SPLITS)
    attacks, benign = known.filter("attack"), known.filter(attack=False).sample(fraction=1, shuffle=True, seed=0)
    benign = benign.head(rows // (ATTACKS_A_BENIGN + 1))
    folder.mkdir()
    for at, share in enumerate([LARGEST, *[(1 - LARGEST) / (FILES - 1)] * (FILES - 1)]):
        flood = attacks.with_columns(family=pl.lit(FAMILIES[at % len(FAMILIES)]))
        rare = varied(attacks.with_columns(family=pl.lit("webddos")), RARE_ROWS * (at == 1), rng)
        parts = chain(varied(flood, round(share * (rows - benign.height)), rng), rare, [benign[at::FILES]])
        write_csv(folder / f"{at:02}.csv", parts, at)


def _as_one_file(folder: Path, path: Path) -> Path:
    with path.open("wb") as whole:
        for part in sorted(folder.iterdir()):
            with part.open("rb") as rows:
                if whole.tell():
                    rows.readline()
                shutil.copyfileobj(rows, whole, 1 << 24)
    return path


def _streaming(rig: Rig, count: int, data: Path) -> dict[str, Cost]:
    out, workspace = rig.scratch / "out.parquet", create(rig.scratch / "ingesting", data)
    costs = {"Ingest": cost([*FLOODWALL, "stage", "ingest"], workspace.root)}
    records = _as_one_file(data, rig.scratch / "all.csv")
    costs["`score`"] = rig.floodwall("score", records, "-o", out)
    costs["`detect`, records"] = rig.floodwall("detect", records)
    records.unlink()
    for kind in ("ordinary", "spoofed"):
        capture = write_pcap(rig.scratch / "traffic.pcap", kind == "spoofed", count)
        costs[f"`meter`, {kind}"] = rig.floodwall("meter", capture, "-o", out)
        costs[f"`detect`, {kind}"] = rig.floodwall("detect", capture)
        capture.unlink()
    return costs


def _pipeline(rig: Rig, rows: int, data: Path) -> Table:
    workspace, repro = create(rig.scratch / "pipeline", data), (sys.executable, "-m", "dvc", "repro", "--single-item")
    # The files' families are arbitrary, so a failed gate says nothing here, and nothing is promoted.
    names = [name for name in stage_names(workspace) if name not in ("promote", "package", "conclude")]
    costs = {name: cost([*repro, name], workspace.root) for name in names}
    total, peak = sum(one.seconds for one in costs.values()), max(one.megabytes for one in costs.values())
    rig.require(peak <= PIPELINE_MB, f"{PIPELINE_MB} MB for the pipeline")
    summary = read_json(workspace.build / "ingested" / "summary.json")
    rare = next(group["distinct"] for group in summary["groups"] if group["family"] == "http")
    note = (
        f"It kept {summary['distinct']:,} records, among them {rare} of a rare family's {RARE_ROWS}, and left out "
        f"{sum(group['rows'] for group in summary['left_out']):,}. Only ingest grows with more rows, so "
        f"{FULL_ROWS:,} would take {(total + costs['ingest'].seconds * (FULL_ROWS / rows - 1)) / 60:.0f} minutes."
    )
    lines = [[name, f"{one.seconds:.0f}", f"{one.megabytes:,.0f}"] for name, one in costs.items()]
    lines.append(["All", f"{total:.0f}", f"{peak:,.0f}"])
    return table(f"The pipeline on {rows:,} rows in {FILES} files", ("Stage", "Seconds", "Peak MB"), lines, note)


def run(rig: Rig) -> list[Table]:
    sizes, costs, data = (rig.scaled(1_000_000), rig.scaled(10_000_000)), [], rig.scratch / "data"
    for count in sizes:
        shutil.rmtree(data, ignore_errors=True)
        _like_cicddos2019(rig, data, count)
        costs.append(_streaming(rig, count, data))
    lines = []
    for name in costs[0]:
        small, large = (at_size[name] for at_size in costs)
        growth = large.seconds / small.seconds
        rig.require(growth <= MAX_GROWTH and large.megabytes <= STREAMING_MB, f"streaming in {name}")
        lines.append(
            [name, *(f"{one.seconds:.1f} s, {one.megabytes:,.0f} MB" for one in (small, large)), f"{growth:.1f}x"]
        )
    growing = table("Rows or packets", ("", *(f"{count:,}" for count in sizes), "Time grows"), lines)
    print(markdown([growing]), file=sys.stderr)
    return [growing, _pipeline(rig, sizes[1], data)]
