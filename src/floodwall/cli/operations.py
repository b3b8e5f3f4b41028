"""Commands for running Floodwall in production."""

import json
import os
from dataclasses import asdict
from typing import Annotated

import typer

from floodwall.cli.options import AsJson, InputsOrServed
from floodwall.workspace.folder import Workspace


def serve(
    host: Annotated[str, typer.Option(help="Any but a loopback address needs FLOODWALL_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 3000,
) -> None:
    """Score records over HTTP, following promotions and rollbacks.

    Example: floodwall serve --port 3000
    """
    from floodwall.service.launching import launch

    launch(Workspace.find(), "127.0.0.1" if host == "localhost" else host, port)


def package(as_json: AsJson = False) -> None:
    """Build a Bento that holds the champion, and no data or secrets.

    Example: floodwall package
    """
    from floodwall.pipeline.packaging import build_bento

    built = build_bento(Workspace.find())
    print(json.dumps(asdict(built)) if as_json else f"Built {built.tag} in {built.path}")


def drift(paths: InputsOrServed = None, as_json: AsJson = False) -> None:
    """Check the served traffic, or files, for drift, and write a report.

    Example: floodwall drift friday.csv
    """
    import msgspec

    from floodwall.monitoring.checking import check_drift
    from floodwall.reports.drift import publish
    from floodwall.sources.inputs import files_in

    workspace = Workspace.find()
    found = publish(workspace, check_drift(workspace, files_in(paths or [], "records")))
    if as_json:
        print(json.dumps(msgspec.to_builtins(found), indent=2))
    else:
        lines = [f"Status: {found.status}", *found.findings, found.age, found.advice, f"Report: {found.report}"]
        print("\n".join(filter(None, lines)))


def schedule() -> None:
    """Run monitoring and retraining on the crons in params.yaml, until stopped.

    It starts a local Prefect server unless PREFECT_API_URL names one.

    Example: floodwall schedule
    """
    from floodwall.pipeline.scaffold import attach, require_current

    workspace = Workspace.find()
    require_current(workspace)
    attach(workspace)
    os.environ["PREFECT_HOME"] = str(workspace.state / "prefect")  # Prefect reads it on import
    from floodwall.pipeline.schedule.serving import run_schedules

    run_schedules(workspace)
