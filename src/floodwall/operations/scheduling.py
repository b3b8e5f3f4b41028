"""Running the workspace's flows on their schedules, with a Prefect server if none is named."""

import os
import signal
import sys
import time
from contextlib import ExitStack, suppress
from subprocess import Popen
from types import FrameType

import httpx
from prefect.client.schemas.schedules import CronSchedule

from floodwall.errors import InputError, RunError
from floodwall.operations.processes import child, require_free
from floodwall.progress import say
from floodwall.workspace import Workspace

START_SECONDS = 180
_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _stop(number: int, frame: FrameType | None) -> None:
    for stop in _STOPS:  # a second signal must not cut the clean-up short
        signal.signal(stop, signal.SIG_IGN)
    raise KeyboardInterrupt


def _check_crons(workspace: Workspace) -> None:
    for name in ("train_cron", "monitor_cron"):
        try:
            CronSchedule(cron=(cron := getattr(workspace.params.operations, name)))
        except ValueError:
            raise InputError(
                f'params.yaml: operations.{name} is "{cron}", which is no cron line like "0 3 * * *".'
            ) from None


def _answers(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"{url.rstrip('/')}/health", timeout=5).status_code < 500
    return False


def _start_server(workspace: Workspace, env: dict[str, str], stack: ExitStack) -> "Popen[bytes]":
    port, path = workspace.params.operations.prefect_port, workspace.state / "prefect.log"
    require_free("127.0.0.1", port, "Change operations.prefect_port, or name that server in PREFECT_API_URL.")
    env["PREFECT_API_URL"] = f"http://127.0.0.1:{port}/api"
    # Prefect's default lets any web page that the operator opens call this API, which can run code.
    env["PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS"] = f"http://127.0.0.1:{port},http://localhost:{port}"
    command = [sys.executable, "-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port)]
    server = stack.enter_context(child(command, workspace.root, env, stack.enter_context(path.open("wb"))))
    deadline = time.monotonic() + START_SECONDS
    while not _answers(env["PREFECT_API_URL"]):
        if server.poll() is not None or time.monotonic() > deadline:
            raise RunError(f"The Prefect server did not start. Its log is {path}.")
        time.sleep(0.3)
    say(f"Prefect is at http://127.0.0.1:{port}")
    return server


def run_schedules(workspace: Workspace) -> None:
    """Return on Ctrl-C or SIGTERM, with every process that this started gone."""
    _check_crons(workspace)
    env = dict(os.environ, PREFECT_HOME=str(workspace.state / "prefect"))
    for stop in _STOPS:
        signal.signal(stop, _stop)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        running = []
        if not env.get("PREFECT_API_URL"):
            running.append(_start_server(workspace, env, stack))
        elif not _answers(env["PREFECT_API_URL"]):
            raise InputError(
                "No Prefect server answers at PREFECT_API_URL. Start it, or unset that to get a local one."
            )
        running.append(stack.enter_context(child([sys.executable, "-m", "flows.schedule"], workspace.root, env)))
        while all(process.poll() is None for process in running):
            time.sleep(0.5)
        raise RunError("Prefect stopped by itself, so nothing is scheduled any more. Its last words are above.")
