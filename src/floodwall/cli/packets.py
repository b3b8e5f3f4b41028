"""Commands that read packets. None of them sends one."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from floodwall.cli.options import AsJson, CaptureAs, Dates, Inputs, Output
from floodwall.support.errors import InputError
from floodwall.support.startup import keep_freed_memory
from floodwall.workspace.folder import Workspace

if TYPE_CHECKING:
    from floodwall.sources.readers import Readers


def _meter_packets(files: list[Path], output: Path, inside_mirrors: bool, readers: Readers) -> None:
    from floodwall.detection.capture_records import as_records, finished_with_context
    from floodwall.detection.cutting import Windows
    from floodwall.sources.packets.meter import Meter
    from floodwall.sources.packets.metering import Packets
    from floodwall.sources.packets.piped import with_silences
    from floodwall.support.output import STDOUT, writing_frames
    from floodwall.support.parallel import read_ahead
    from floodwall.support.progress import say, track

    packets, table = Packets(files, inside_mirrors, readers=readers), Meter()
    chunks = with_silences(packets) if packets.is_live else track(packets, "Metering", "chunk")
    steps = Windows(table).run(chunks)
    finished = (
        finished_with_context(steps, least=1)
        if packets.is_live
        else read_ahead(finished_with_context(read_ahead(steps)))
    )
    with writing_frames(output, files, has_empty_cells=False) as writer:
        for records in map(as_records, finished):
            writer.write(records)
    packets.say_what_was_left_out(table)
    say(f"{packets.count:,} packets gave {writer.rows:,} records.{'' if output == STDOUT else f' Wrote {output}.'}")
    packets.require_undamaged()


def _meter_flows(files: list[Path], output: Path, dates: Dates, workspace: Workspace | None, readers: Readers) -> None:
    from floodwall.detection.exporters import ExporterSettings
    from floodwall.detection.flow_context import context_of_flows, with_context
    from floodwall.sources.folders import holds_flows
    from floodwall.sources.rewriting import rewritten, write_records
    from floodwall.support.output import STDOUT, writing_frames
    from floodwall.support.parallel import read_ahead
    from floodwall.support.progress import say

    batches, context = rewritten(files, dates, readers), None
    if all(readers.answers(holds_flows, files)):
        exporters = ExporterSettings.of(workspace.params.exports, workspace.root) if workspace else ExporterSettings()
        batches, context = read_ahead(batches), context_of_flows(files, exporters, dates, readers)
    with writing_frames(output, files) as writer:
        left_out = write_records(with_context(batches, context), writer)
    for reason, rows in left_out.most_common():
        say(f"Left out {rows:,} rows, since {reason}.")
    say(f"Wrote {writer.rows:,} records{'' if output == STDOUT else f' to {output}'}.")


def meter(paths: Inputs, output: Output = Path("-"), reading: CaptureAs = None, dates: Dates = None) -> None:
    """Turn captures, exports or flow logs into flow records with their context.

    Example: floodwall meter edge.pcap -o edge.parquet
    """
    from floodwall.sources.inputs import are_packets, files_in
    from floodwall.sources.readers import readers_of

    keep_freed_memory()
    workspace, files = Workspace.around(Path.cwd()), files_in(paths)
    scheduler = workspace.params.dask.scheduler if workspace and len(files) > 1 else None  # settings load slowly
    with readers_of(files, scheduler) as readers:
        if are_packets(files, reading, readers):
            _meter_packets(files, output, inside_mirrors=reading != "outer-packets", readers=readers)
        else:
            _meter_flows(files, output, dates, workspace, readers)


def simulate(
    flood: Annotated[Path | None, typer.Option(metavar="CAPTURE", help="A recorded flood.")] = None,
    ordinary: Annotated[Path | None, typer.Option(metavar="PATH", help="Ordinary captures to lay it over.")] = None,
    victim: Annotated[str | None, typer.Option(metavar="IP", help="By default, its busiest destination.")] = None,
    as_json: AsJson = False,
) -> None:
    """Study the champion before, during and after an attack, simulated or recorded.

    Example: floodwall simulate --flood syn.pcap --ordinary captures/
    """
    from floodwall.learning.evaluation.study import run_study
    from floodwall.reports.deployment import render
    from floodwall.runtime.registry import Registry
    from floodwall.support.files import write_text

    if bool(flood) != bool(ordinary) or (victim and not flood):
        raise InputError("A recorded study needs both --flood and --ordinary. Give neither for a simulated one.")
    workspace = Workspace.find()
    study = run_study(
        workspace, Registry.of(workspace).champion(), (flood, ordinary) if flood and ordinary else None, victim
    )
    write_text(report := workspace.reports / "deployment.html", render(study))
    if as_json:
        print(json.dumps(asdict(study) | {"report": str(report)}))
        return
    for name, phase in study.phases.items():
        recall = "no attack" if phase.recall is None else f"recall {phase.recall:.4f}"
        print(f"{name:7} {recall}, {phase.legitimate_dropped:.2%} of {phase.legitimate:,} legitimate dropped")
    print(f"Report: {report}")
