import hashlib
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from floodwall.errors import InputError
from floodwall.params import DataParams
from floodwall.progress import say, track
from floodwall.stages.artifacts import Artifacts
from floodwall.traffic import dataset
from floodwall.traffic.dialects import SIMULATED, WHY_METERS_DIFFER
from floodwall.traffic.intake import Tally, trainable
from floodwall.traffic.labels import OTHER, UNLABELLED, family_of
from floodwall.traffic.magic import is_capture
from floodwall.traffic.reader import Batch, read_records
from floodwall.traffic.rules import Rules, rules_for
from floodwall.traffic.schema import CONTEXT
from floodwall.traffic.sources import RULES, DataFile, check_patterns, find_files
from floodwall.workspace import Workspace


def _batches(file: DataFile, rules: Rules, params: DataParams) -> Iterator[Batch]:
    if not is_capture(file.path):
        return read_records(file.path, params.extra, CONTEXT if rules.rules else ("protocol", "label"))
    if params.extra:
        raise InputError(f"{file.path} is a capture, which gives only the core columns. Empty data.extra_columns.")
    from floodwall.traffic.metering import read_capture  # Numba takes a second to load

    return read_capture(file.path)


def _spill(file: DataFile, rules: Rules, params: DataParams, prefix: Path) -> Tally:
    """Stream one file's trainable rows to disk."""
    tally = Tally()
    batches = _batches(file, rules, params)
    held_out = any(map(file.matches, params.hold_out))
    for at, rows in enumerate(trainable(batches, params.labels, rules, tally)):
        rows = rows.with_columns(source=pl.lit(file.source), held_out=held_out)
        rows.write_parquet(f"{prefix}-{at:06}.parquet", compression="lz4", row_group_size=4096)

    broken, rows_read = tally.rejected.total(), tally.rejected.total() + tally.labels.total()
    if broken > max(params.max_broken_share * rows_read, 1):  # one is allowed: files often end mid-row
        reason, count = tally.rejected.most_common(1)[0]
        raise InputError(
            f"{file.path}: {broken:,} of {rows_read:,} rows are broken, most often because {reason} ({count:,}). "
            f"Mend the file, or raise data.max_broken_share from {params.max_broken_share}."
        )
    if set(tally.families(params.labels)) == {UNLABELLED}:
        raise InputError(
            f"{file.path} has no labels. Add a Label column or a rule in {RULES}, or put it in a folder called benign."
        )
    return tally


def _windows(rules: dict[DataFile, Rules], params: DataParams) -> pl.DataFrame:
    """The victim model's rows from the captures."""
    if not (
        captures := [file for file in rules if is_capture(file.path) and not any(map(file.matches, params.hold_out))]
    ):
        return pl.DataFrame(schema={"file": pl.String})
    from floodwall.incidents.training import captured_rows

    return pl.concat(
        captured_rows(file.path, rules[file], params.labels).with_columns(file=pl.lit(str(file.name)))
        for file in captures
    )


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
    rules = rules_for(files)

    workspace.build.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".spill-", dir=workspace.build) as spill:
        tallies = {
            file: _spill(file, rules[file], params, Path(spill, f"{at:06}"))
            for at, file in enumerate(track(files, "Reading", "file"))
        }
        meter = _one_meter(tallies)
        merged = dataset.merge(sorted(Path(spill).iterdir()), params.max_family_rows)

    splits = dataset.split(merged.records, params.validation_share, params.test_share)
    for name, rows in splits.items():
        artifacts.write_table(f"ingested/{name}", rows)
    artifacts.write_table("windows", _windows(rules, params))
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
