"""Running the schedule until it is stopped, with a Prefect server if none is named."""

import os
import sys
import time
from contextlib import ExitStack, suppress
from subprocess import Popen

import httpx
from filelock import FileLock, Timeout
from prefect.client.schemas.schedules import CronSchedule

from floodwall.monitoring.notify import require_usable_urls
from floodwall.pipeline.schedule.jobs import SETTINGS_AT_START
from floodwall.support.errors import InputError, RunError
from floodwall.support.processes import child, require_free
from floodwall.support.progress import say
from floodwall.support.signals import interrupt_on_signals
from floodwall.workspace.folder import Workspace

START_SECONDS = 180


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


def _start_server(workspace: Workspace, env: dict[str, str], stack: ExitStack) -> Popen[bytes]:
    port, path = workspace.params.operations.prefect_port, workspace.state / "prefect.log"
    require_free("127.0.0.1", port, "Change operations.prefect_port, or name that server in PREFECT_API_URL.")
    env["PREFECT_API_URL"] = f"http://127.0.0.1:{port}/api"
    # Prefect's default lets any web page that the operator opens call this API, which can run code.
    env["PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS"] = f"http://127.0.0.1:{port},http://localhost:{port}"
    command = [sys.executable, "-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port)]
    log = stack.enter_context(path.open("wb"))
    server = stack.enter_context(child(command, workspace.root, env, log, own_session=True))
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
    require_usable_urls(workspace.params.operations)
    env = dict(os.environ, PREFECT_HOME=str(workspace.state / "prefect"))
    env[SETTINGS_AT_START] = workspace.params.operations.model_dump_json()
    interrupt_on_signals()
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        try:
            stack.enter_context(FileLock(workspace.state / "schedule.lock").acquire(timeout=0))
        except Timeout:
            raise RunError("Another `floodwall schedule` is running in this workspace. Stop it first.") from None
        running = []
        if not env.get("PREFECT_API_URL"):
            running.append(_start_server(workspace, env, stack))
        elif not _answers(env["PREFECT_API_URL"]):
            raise InputError(
                "No Prefect server answers at PREFECT_API_URL. Start it, or unset that to get a local one."
            )
        serving = child([sys.executable, "-m", "flows.schedule"], workspace.root, env, own_session=True)
        running.append(stack.enter_context(serving))
        while all(process.poll() is None for process in running):
            time.sleep(0.5)
        raise RunError("Prefect stopped by itself, so nothing is scheduled any more. Its last words are above.")
