"""Commands that read files of records."""

import json
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from floodwall.cli.options import AsJson, Inputs, InputsOrServed, ModelVersion, Output, Version
from floodwall.support.startup import keep_freed_memory
from floodwall.workspace.folder import Workspace

if TYPE_CHECKING:
    from floodwall.learning.datasets.intake import Tally
    from floodwall.monitoring.comparing import Comparison
    from floodwall.runtime.bundle import Bundle
    from floodwall.sources.tables.reader import Batch


def _print_tally(name: str, tally: Tally) -> None:
    print(f"{name}: {tally.dialect} dialect, {tally.labels.total():,} usable rows")
    for label, count in sorted(tally.families({}).items()):
        print(f"{count:>12,}  {label if label.isprintable() else ascii(label)}")
    for reason, count in tally.rejected.most_common():
        print(f"{count:>12,}  rejected: {reason}")


def inspect(paths: Inputs, as_json: AsJson = False) -> None:
    """Show flow files' dialects, labels and broken rows, and whether an export is fit for detection.

    Example: floodwall inspect monday.csv
    """
    from floodwall.detection.exporters import ExporterSettings
    from floodwall.detection.fitness import Fitness
    from floodwall.learning.datasets.intake import Tally
    from floodwall.sources.inputs import files_in
    from floodwall.sources.streams import name_of
    from floodwall.sources.tables.reader import read_batches, require_rows
    from floodwall.support.progress import track

    files, total, fitness, settings = files_in(paths, "records"), Tally(), Fitness(), ExporterSettings()
    if workspace := Workspace.around(Path.cwd()):
        settings = ExporterSettings.of(workspace.params.exports, workspace.root)
    for file in files:
        tally = Tally()
        for batch in track(read_batches(file, details=("protocol", "label")), "Reading", "batch"):
            tally.add(batch)
            if batch.table.flows is not None:
                fitness.add(batch, batch.table.flows, settings)
        require_rows(len(tally.dialects), file)
        total += tally
        if not as_json:
            _print_tally(name_of(file), tally)
    has_exports = any(dialect.meter == "export" for dialect in total.dialects)
    if as_json:
        found = {
            "dialect": total.dialect,
            "rows": total.labels.total(),
            "rejected": total.rejected,
            "labels": dict(sorted(total.families({}).items())),
            "written": {label: count for label, count in sorted(total.labels.items()) if label},
        }
        print(json.dumps(found | (fitness.as_json() if has_exports else {}), indent=2))
        return
    if len(files) > 1:
        _print_tally(f"All {len(files)} files", total)
    if has_exports:
        print("\n".join(fitness.lines()))


def _situated(workspace: Workspace, bundle: Bundle, path: Path) -> Iterator[Batch] | None:
    """The records of a capture, an export or a log, with their context. Only these need Numba, which loads slowly."""
    from floodwall.sources.folders import holds_flows
    from floodwall.sources.magic import holds_packets
    from floodwall.sources.tables.reader import read_records

    if not (is_packets := holds_packets(path)) and not (bundle.manifest.context and holds_flows(path)):
        return None
    if is_packets:
        from floodwall.detection.capture_records import read_capture

        return read_capture(path)
    from floodwall.detection.exporters import ExporterSettings
    from floodwall.detection.flow_context import context_of_flows, with_context

    exporters = ExporterSettings.of(workspace.params.exports, workspace.root)
    return with_context(read_records(path), context_of_flows([path], exporters, None))


def score(
    paths: Inputs,
    output: Output = Path("-"),
    model: ModelVersion = None,
    explain: Annotated[bool, typer.Option("--explain", help="Add why each attack was flagged.")] = False,
) -> None:
    """Give each record of flow files, exports or captures the champion's score and verdict.

    Example: floodwall score monday.csv -o verdicts.csv
    """
    from floodwall.runtime.registry import Registry
    from floodwall.runtime.scorer import VERDICTS
    from floodwall.runtime.scoring_files import score_files
    from floodwall.sources.inputs import files_in
    from floodwall.support.output import STDOUT
    from floodwall.support.progress import say

    keep_freed_memory()
    workspace = Workspace.find()
    bundle = Registry.of(workspace).open(model)
    named = len(paths) > 1 or paths[0].is_dir()
    counts = score_files(
        workspace, bundle, files_in(paths), output, named, partial(_situated, workspace, bundle), explain
    )
    found = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in VERDICTS)
    wrote = "" if output == STDOUT else f" Wrote {output}."
    say(f"{found}, by model {bundle.version}{bundle.manifest.data.caveat}.{wrote}")


def _print_comparison(found: Comparison) -> None:
    print(f"They disagree on {found.disagreements:,} of {found.rows:,} records.")
    for role, side in (("champion", found.champion), ("challenger", found.challenger)):
        flags = f"flags {side.flagged:,} records, and {side.flagged_alone:,} of them alone"
        print(f"\nThe {role}, {side.version} with a threshold of {side.threshold:.3f}, {flags}.")
        if found.labelled_attacks or found.labelled_benign:
            print(
                f"It catches {side.attacks_caught:,} of {found.labelled_attacks:,} labelled attacks, "
                f"and flags {side.benign_flagged:,} of {found.labelled_benign:,} labelled benign."
            )
        for example in side.examples:
            print(f"  {example}")


def compare(
    version: Version,
    paths: InputsOrServed = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="OUT", help="Write every disagreement here.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show where a model and the champion disagree, on the served traffic or on files.

    Example: floodwall compare 3ec45ecef8a9 monday.csv
    """
    from floodwall.monitoring import comparing
    from floodwall.runtime.registry import Registry
    from floodwall.sources.inputs import files_in
    from floodwall.support.output import STDOUT, writing_frames

    workspace, files = Workspace.find(), files_in(paths or [], "records")
    champion, challenger = bundles = [Registry.of(workspace).champion(), Registry.of(workspace).open(version)]
    found = comparing.Comparison(
        comparing.Side(champion.version, champion.threshold), comparing.Side(challenger.version, challenger.threshold)
    )
    records = comparing.records_in(files, workspace, bundles) if files else comparing.served_records(workspace, bundles)
    with writing_frames(output, files) if output else nullcontext() as writer:
        for rows in records:
            differing = found.add(comparing.with_verdicts(rows, champion, challenger))
            if writer:
                writer.write(differing)
    if output == STDOUT:
        return
    if as_json:
        print(json.dumps(asdict(found), indent=2))
    else:
        _print_comparison(found)
