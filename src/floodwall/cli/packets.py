"""Commands that read packets. None of them sends one."""

import json
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from floodwall.cli.options import AsJson, Inputs, ModelVersion, Output
from floodwall.errors import InputError
from floodwall.workspace import Workspace


def meter(paths: Inputs, output: Output = Path("-")) -> None:
    """Turn pcap or pcapng captures into flow records.

    Example: floodwall meter edge.pcap -o edge.parquet
    """
    from floodwall.parallel import on_threads
    from floodwall.progress import say, track
    from floodwall.runtime.output import STDOUT, write_frames
    from floodwall.traffic.flows import records_of
    from floodwall.traffic.inputs import files_in
    from floodwall.traffic.meter import Meter
    from floodwall.traffic.metering import Packets
    from floodwall.traffic.piped import with_silences

    files = files_in(paths, "captures")
    packets, table = Packets(files), Meter()
    chunks = with_silences(packets) if packets.is_live else track(packets, "Metering", "chunk")
    flows = table.run(chunk for chunk in chunks if not isinstance(chunk, float))
    write_frames(on_threads(records_of, flows), output, files)
    packets.say_what_was_left_out(table)
    wrote = "" if output == STDOUT else f" Wrote {output}."
    say(f"{packets.count:,} packets gave {table.next_number - 1:,} records.{wrote}")
    packets.require_undamaged()


def _in_words(event: dict[str, Any]) -> str:
    head = f"{datetime.fromtimestamp(event['time'], UTC):%Y-%m-%d %H:%M:%S}Z  {event['event']:5}  {event['victim']}"
    head += f"  {' + '.join(event['vectors'])}"
    rates = "{flows_per_second:,} flows/s, {packets_per_second:,} packets/s".format(**event)
    if event["event"] == "end":
        return f"{head}, peak {rates} ({event['reason']})"
    sources = ", ".join(f"{source['address']} ({source['share']:.1%})" for source in event["top_sources"][:3])
    return f"{head}, {rates}\n    from:   {sources or 'spoofed addresses'}\n    filter: {event['filter']}"


def detect(
    paths: Inputs,
    as_json: AsJson = False,
    model: ModelVersion = None,
    records: Annotated[Path | None, typer.Option(metavar="OUT", help="Write each record's verdict here.")] = None,
    hook: Annotated[bool, typer.Option("--hook", help="Call detect.hook for a file too, not only when live.")] = False,
    dates: Annotated[Literal["day-first", "month-first"] | None, typer.Option(help="For dates like 1/2/2024.")] = None,
) -> None:
    """Report which address is under which attack, from captures or from records with addresses and times.

    Example: tcpdump -U -s 128 -w - | floodwall detect - --json
    """
    from floodwall.incidents.hook import Hook
    from floodwall.operations.detecting import Detection
    from floodwall.progress import say
    from floodwall.runtime.registry import Registry
    from floodwall.traffic.inputs import files_in
    from floodwall.traffic.magic import is_capture
    from floodwall.traffic.streams import STDIN

    workspace, starts = Workspace.find(), 0
    params = workspace.params.detect
    if hook and not params.hook:
        raise InputError("params.yaml names no program under detect.hook. Add one, or leave out --hook.")
    if records == Path("-"):
        raise InputError("Standard output is for the events. Give --records a .csv or .parquet file.")
    bundle = Registry.of(workspace).open(model)
    # Looking at last week's traffic, or trying a challenger, must not ban anybody.
    acts = params.hook and (hook or (paths == [STDIN] and not model and is_capture(STDIN)))
    caller = Hook(params.hook, params.hook_seconds, workspace.root) if acts else None
    detection = Detection(workspace, bundle, files_in(paths), dates)

    def raised(event: dict[str, Any]) -> None:
        nonlocal starts
        starts += event["event"] == "start"
        if caller:
            caller(event)
        print(json.dumps(event) if as_json else _in_words(event), flush=True)

    try:
        detection.run(raised, records)
    finally:
        if caller:
            caller.finish()
    incidents = "1 incident" if starts == 1 else f"{starts or 'No'} incidents"
    where = " in detect.own_networks" if params.own_networks else ""
    caveat = ", in the part that could be read" if detection.left_out else ""
    say(f"{incidents}{where}{caveat}.")


def simulate(
    flood: Annotated[Path | None, typer.Option(metavar="CAPTURE", help="A recorded flood.")] = None,
    ordinary: Annotated[Path | None, typer.Option(metavar="PATH", help="Ordinary captures to lay it over.")] = None,
    victim: Annotated[str | None, typer.Option(metavar="IP", help="By default, its busiest destination.")] = None,
    as_json: AsJson = False,
) -> None:
    """Study the champion before, during and after an attack, simulated or recorded.

    Example: floodwall simulate --flood syn.pcap --ordinary captures/
    """
    from floodwall.files import write_text
    from floodwall.operations.study import run_study
    from floodwall.reports.deployment import render
    from floodwall.runtime.registry import Registry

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
