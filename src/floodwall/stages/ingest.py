import hashlib
import shutil
from collections import Counter
from typing import Any

import polars as pl

from floodwall.errors import InputError
from floodwall.operations.ingesting import take_in
from floodwall.params import DataParams
from floodwall.progress import say
from floodwall.stages.artifacts import Artifacts
from floodwall.traffic import dataset
from floodwall.traffic.dialects import SIMULATED, WHY_METERS_DIFFER
from floodwall.traffic.intake import Tally
from floodwall.traffic.labels import OTHER, UNLABELLED, family_of
from floodwall.traffic.merging import merge
from floodwall.traffic.rules import rules_for
from floodwall.traffic.sources import DataFile, check_patterns, find_files
from floodwall.workspace import Workspace


def _one_meter(tallies: dict[DataFile, Tally]) -> str:
    meters = {dialect.meter: file for file, tally in tallies.items() for dialect in tally.dialects}
    if len(meters) > 1:
        raise InputError(
            f"{meters['python'].path} is from the Python meter and {meters['java'].path} from the Java meter. "
            f"{WHY_METERS_DIFFER} Train on one kind only."
        )
    return next(iter(meters))


def _describe(file: DataFile, tally: Tally, params: DataParams) -> dict[str, Any]:
    aside = {
        label or UNLABELLED: rows
        for label, rows in tally.labels.items()
        if family_of(label, params.labels) in (OTHER, UNLABELLED)
    }
    return {
        "name": str(file.name),
        "source": file.source,
        "dialect": tally.dialect,
        "rows": tally.labels.total() + tally.rejected.total(),
        "rejected": dict(tally.rejected),
        "set_aside": aside,
    }


def run(workspace: Workspace) -> None:
    """Read the files into one schema, merge duplicates and split by content."""
    params, artifacts = workspace.params.data, Artifacts(workspace)
    files, passed_over = find_files(workspace.root / params.source)
    check_patterns(params.hold_out, files, "params.yaml: data.hold_out")

    spill = artifacts.path("ingested/.spill")  # inside the output, so that DVC clears what a killed run leaves
    try:
        intake = take_in(rules_for(files), params, spill, workspace.params.dask.scheduler)
        tallies, meter = intake.tallies, _one_meter(intake.tallies)
        merged = merge(intake.spilled, params.max_family_rows)
    finally:
        shutil.rmtree(spill, ignore_errors=True)

    splits = dataset.split(merged.records, params.validation_share, params.test_share)
    for name, rows in splits.items():
        artifacts.write_table(f"ingested/{name}", rows)
    artifacts.write_table("windows", intake.windows)
    described = [_describe(file, tally, params) for file, tally in tallies.items()]
    groups = merged.records.group_by("source", "family").agg(distinct=pl.len(), rows=pl.col("count").sum())
    summary = {
        "meter": meter,
        "simulated": any(SIMULATED in tally.dialects for tally in tallies.values()),
        "hash": hashlib.sha256(merged.records.select("key", "source", "family").write_csv().encode()).hexdigest(),
        "rows": sum(file["rows"] for file in described),
        "distinct": merged.records.height,
        "rejected": sum((Counter(file["rejected"]) for file in described), Counter()),
        "set_aside": sum((Counter(file["set_aside"]) for file in described), Counter()),
        "tied": merged.tied,
        "outvoted": merged.outvoted,
        "left_out": merged.left_out.to_dicts(),
        "splits": {name: rows.height for name, rows in splits.items()},
        "groups": groups.sort("source", "family").to_dicts(),
        "files": described,
        "passed_over": passed_over,
    }
    artifacts.write_facts("ingested/summary", summary)
    say(
        f"{summary['rows']:,} rows gave {merged.records.height:,} distinct records. Set aside: "
        f"{sum(tally.rejected.total() for tally in tallies.values()):,} broken, "
        f"{sum(sum(file['set_aside'].values()) for file in described):,} of other or no label, {merged.tied:,} tied, "
        f"{merged.left_out['rows'].sum():,} beyond data.max_family_rows, and {len(passed_over)} files of other kinds."
    )
