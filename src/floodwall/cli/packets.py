"""Commands that read packets. None of them sends one."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from floodwall.cli.options import AsJson, Output
from floodwall.errors import InputError
from floodwall.workspace import Workspace

Source = Annotated[Path, typer.Argument(metavar="CAPTURE", allow_dash=True, help="A file, or - for standard input.")]


def meter(source: Source, output: Output) -> None:
    """Turn a pcap or pcapng capture into flow records.

    Example: floodwall meter edge.pcap -o edge.parquet
    """
    from floodwall.parallel import on_threads
    from floodwall.progress import say, track
    from floodwall.runtime.output import write_frames
    from floodwall.traffic.flows import records_of
    from floodwall.traffic.metering import STDIN, opened
    from floodwall.traffic.piped import with_silences

    with opened(source) as (capture, table):
        chunks = with_silences(capture) if source == STDIN else track(capture, "Metering", "chunk")
        flows = table.run(chunk for chunk in chunks if not isinstance(chunk, float))
        write_frames(on_threads(records_of, flows), output, source)
    say(f"{capture.packets:,} packets gave {table.next_number - 1:,} records. Wrote {output}.")


def _in_words(event: dict[str, Any]) -> str:
    head = f"{datetime.fromtimestamp(event['time'], UTC):%Y-%m-%d %H:%M:%S}Z  {event['event']:5}  {event['victim']}"
    head += f"  {' + '.join(event['vectors'])}"
    rates = "{flows_per_second:,} flows/s, {packets_per_second:,} packets/s".format(**event)
    if event["event"] == "end":
        return f"{head}, peak {rates} ({event['reason']})"
    sources = ", ".join(f"{source['address']} ({source['share']:.1%})" for source in event["top_sources"][:3])
    return f"{head}, {rates}\n    from:   {sources or 'spoofed addresses'}\n    filter: {event['filter']}"


def detect(
    source: Source,
    as_json: AsJson = False,
    records: Annotated[Path | None, typer.Option(metavar="OUT", help="Write each record's verdict here.")] = None,
    hook: Annotated[bool, typer.Option("--hook", help="Call detect.hook for a file too, not only when live.")] = False,
    dates: Annotated[Literal["day-first", "month-first"] | None, typer.Option(help="For dates like 1/2/2024.")] = None,
) -> None:
    """Report which address is under which attack, from a capture or from records with addresses and times.

    Example: tcpdump -U -s 128 -w - | floodwall detect - --json
    """
    from floodwall.incidents.hook import Hook
    from floodwall.operations import detecting
    from floodwall.progress import say

    workspace, starts = Workspace.find(), 0
    params = workspace.params.detect
    if hook and not params.hook:
        raise InputError("params.yaml names no program under detect.hook. Add one, or leave out --hook.")
    # Looking at last week's capture must not ban anybody today.
    caller = (
        Hook(params.hook, params.hook_seconds, workspace.root) if params.hook and (hook or str(source) == "-") else None
    )

    def raised(event: dict[str, Any]) -> None:
        nonlocal starts
        starts += event["event"] == "start"
        if caller:
            caller(event)
        print(json.dumps(event) if as_json else _in_words(event), flush=True)

    try:
        detecting.detect(workspace, source, records, dates, raised)
    finally:
        if caller:
            caller.finish()
    say(f"{starts or 'No'} incident{'s' * (starts != 1)}{' in detect.own_networks' * bool(params.own_networks)}.")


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

    if bool(flood) != bool(ordinary) or (victim and not flood):
        raise InputError("A recorded study needs both --flood and --ordinary. Give neither for a simulated one.")
    workspace = Workspace.find()
    study = run_study(
        workspace, workspace.registry.champion(), (flood, ordinary) if flood and ordinary else None, victim
    )
    write_text(report := workspace.reports / "deployment.html", render(study))
    if as_json:
        print(json.dumps(study | {"report": str(report)}))
        return
    for name, phase in study["phases"].items():
        recall = "no attack" if phase["recall"] is None else f"recall {phase['recall']:.4f}"
        print(f"{name:7} {recall}, {phase['legitimate_dropped']:.2%} of {phase['legitimate']:,} legitimate dropped")
    print(f"Report: {report}")
