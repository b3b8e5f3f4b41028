"""Commands for running Floodwall in production."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from floodwall.cli.options import AsJson
from floodwall.workspace import Workspace


def serve(
    host: Annotated[str, typer.Option(help="Any but a loopback address needs FLOODWALL_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 3000,
) -> None:
    """Score records over HTTP, following promotions and rollbacks.

    Example: floodwall serve --port 3000
    """
    from floodwall.api.access import require_token_for
    from floodwall.operations.processes import require_free

    workspace, host = Workspace.find(), "127.0.0.1" if host == "localhost" else host
    require_token_for(host)
    # Fail here, and not in each worker again and again.
    _ = workspace.params, workspace.registry.newest_whole() or workspace.registry.champion()
    require_free(host, port, "Choose another --port, or an IP address of this machine for --host.")
    os.chdir(workspace.root)
    env = dict(os.environ, BENTOML_HOME=str(workspace.state / "bentoml"))
    arguments = ["serve", "service:Floodwall", "--working-dir", "serving", "--host", host, "--port", str(port)]
    os.execve(sys.executable, [sys.executable, "-m", "bentoml", *arguments], env)


def package(as_json: AsJson = False) -> None:
    """Build a Bento that holds the champion, and no data or secrets.

    Example: floodwall package
    """
    from floodwall.operations.packaging import build_bento

    built = build_bento(Workspace.find())
    print(json.dumps(built) if as_json else f"Built {built['tag']} in {built['path']}")


def drift(file: Annotated[Path | None, typer.Argument(metavar="[INPUT]")] = None, as_json: AsJson = False) -> None:
    """Check the served traffic, or a file, for drift, and write a report.

    Example: floodwall drift friday.csv
    """
    from floodwall.operations.watching import check_drift

    found = check_drift(Workspace.find(), file)
    if as_json:
        print(json.dumps(found, indent=2))
    else:
        lines = [f"Status: {found['status']}", *found["findings"], found["advice"], f"Report: {found['report']}"]
        print("\n".join(filter(None, lines)))


def schedule() -> None:
    """Run monitoring and retraining on the crons in params.yaml, until stopped.

    It starts a local Prefect server unless PREFECT_API_URL names one.

    Example: floodwall schedule
    """
    from floodwall.stages.scaffold import attach

    workspace = Workspace.find()
    attach(workspace)
    os.environ["PREFECT_HOME"] = str(workspace.state / "prefect")  # Prefect reads it on import
    from floodwall.operations.scheduling import run_schedules

    run_schedules(workspace)
