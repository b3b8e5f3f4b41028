import hashlib
import shutil

import polars as pl

from floodwall.learning.datasets import labelled as dataset
from floodwall.learning.datasets import recordings
from floodwall.learning.datasets.ingesting import take_in
from floodwall.learning.datasets.intake import Tally
from floodwall.learning.datasets.merging import merge
from floodwall.learning.datasets.rules import rules_for
from floodwall.learning.datasets.standing_in import with_simulated_records
from floodwall.learning.datasets.summary import DataSummary, FileSummary, LeftOut
from floodwall.learning.evaluation.thresholds import benign_rows_needed
from floodwall.pipeline.artifacts import Artifacts
from floodwall.records.labels import OTHER, UNLABELLED, family_of
from floodwall.runtime.manifest import SIMULATED_SOURCE, Group
from floodwall.sources.folders import DataFile, check_patterns, find_files
from floodwall.sources.tables.dialects import SIMULATED, Meter, described
from floodwall.support.errors import InputError
from floodwall.support.progress import say
from floodwall.workspace.folder import Workspace
from floodwall.workspace.params import DataParams


def _one_meter(tallies: dict[DataFile, Tally]) -> Meter:
    meters = {dialect.meter: file for file, tally in tallies.items() for dialect in tally.dialects}
    if len(meters) > 1:
        kinds = " and ".join(f"{file.path} is from {described(meter)}," for meter, file in sorted(meters.items())[:2])
        raise InputError(f"{kinds} so their numbers are not comparable. Train on one kind only.")
    return next(iter(meters))


def _describe(file: DataFile, tally: Tally, params: DataParams) -> FileSummary:
    set_aside = {
        label or UNLABELLED: rows
        for label, rows in tally.labels.items()
        if family_of(label, params.labels) in (OTHER, UNLABELLED)
    }
    rows = tally.labels.total() + tally.rejected.total()
    return FileSummary(str(file.name), file.source, tally.dialect, rows, dict(tally.rejected), set_aside)


def run(workspace: Workspace) -> None:
    """Read the files into one schema, merge duplicates and split by content."""
    params, artifacts = workspace.params.data, Artifacts(workspace)
    files, passed_over = find_files(workspace.root / params.source)
    check_patterns(params.hold_out, files, "params.yaml: data.hold_out")

    rules = rules_for(files)
    spill = artifacts.path("ingested/.spill")  # inside the output, so that DVC clears what a killed run leaves
    try:
        intake = take_in(rules, params, spill, workspace.params.dask.scheduler)
        tallies, meter = intake.tallies, _one_meter(intake.tallies)
        merged = merge(intake.spilled, params.max_family_rows)
    finally:
        shutil.rmtree(spill, ignore_errors=True)

    # The context model judges these sources, so its gates are the ones on them.
    in_context = intake.in_context if workspace.params.context.scenarios else set()
    # Beside simulated attacks they would teach the other model little, and could make it fail the run.
    alone = merged.records.filter(~pl.col("source").is_in(in_context))
    fits_the_demo = not params.extra and (meter == "java" or alone.is_empty())
    lacks_attacks = fits_the_demo and not merged.records["attack"].any()
    records = with_simulated_records(alone, workspace.params) if lacks_attacks else merged.records
    splits = dataset.split(records, params.validation_share, params.test_share)
    splits = dataset.only_training_on(splits, in_context, benign_rows_needed(workspace.params.threshold.target_fpr))
    for name, rows in splits.items():
        artifacts.write_table(f"ingested/{name}", rows)
    recordings.save(recordings.record(rules, params, are_exports=meter == "export"), artifacts.path("recorded"))
    artifacts.write_table("recorded/context", intake.situated)
    counted = (
        pl.concat([merged.records, records.filter(source=SIMULATED_SOURCE)], how="diagonal")
        if lacks_attacks
        else records
    )
    groups = counted.group_by("source", "family").agg(distinct=pl.len(), rows=pl.col("count").sum())
    summary = DataSummary(
        meter="java" if lacks_attacks else meter,
        simulated=any(SIMULATED in tally.dialects for tally in tallies.values()),
        hash=hashlib.sha256(merged.records.select("key", "source", "family").write_csv().encode()).hexdigest(),
        distinct=merged.records.height,
        tied=merged.tied,
        outvoted=merged.outvoted,
        left_out=[LeftOut(*row) for row in merged.left_out.rows()],
        splits={name: rows.height for name, rows in splits.items()},
        groups=[Group(*row) for row in groups.sort("source", "family").rows()],
        files=[_describe(file, tally, params) for file, tally in tallies.items()],
        passed_over=passed_over,
        attacks_are_simulated=lacks_attacks,
    )
    artifacts.write("ingested/summary", summary)
    say(
        f"{summary.rows:,} rows gave {summary.distinct:,} distinct records. Set aside: "
        f"{summary.rejected.total():,} broken, {summary.set_aside.total():,} of other or no label, "
        f"{merged.tied:,} tied, {sum(group.rows for group in summary.left_out):,} beyond data.max_family_rows, "
        f"and {len(passed_over)} files of other kinds."
    )
