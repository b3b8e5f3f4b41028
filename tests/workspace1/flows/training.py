"""Retraining: each stage of dvc.yaml as a task, run through DVC, so both share one cache."""

from prefect import flow, get_run_logger, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE

from floodwall.errors import BusyError, GateError
from floodwall.files import read_json
from floodwall.operations.notify import notify
from floodwall.stages import repro
from floodwall.stages.exclusive import exclusive_run
from floodwall.workspace import Workspace


# DVC decides what is stale: Prefect would judge a file by its name.
@task(task_run_name="{name}", cache_policy=NO_CACHE)
def stage(name: str) -> None:
    repro.repro(Workspace.find(), "--single-item", name)


def _run_stages(workspace: Workspace) -> None:
    for name in repro.stage_names(workspace):
        stage(name)
        if name == "gate":
            verdict = read_json(workspace.build / "gated" / "verdict.json")
            create_table_artifact(verdict["checks"][verdict["winner"]], "gates", f"Gates of {verdict['winner']}")


@flow(name="floodwall-training")
def training() -> None:
    """Bring the pipeline up to date, and promote the winner if it earns it."""
    workspace, log = Workspace.find(), get_run_logger()
    settings = workspace.params.operations
    try:
        with exclusive_run(workspace):
            repro.prepare(workspace)
            if not repro.stale_stages(workspace):
                log.info("Nothing has changed since the last run.")
                return
            before = workspace.registry.current()
            try:
                _run_stages(workspace)
            finally:
                if (after := workspace.registry.current()) != before:
                    notify(settings, "promoted", f"{after} is the new champion.", model=after)
            log.info("%s", read_json(workspace.registry.home / "decision.json")["decision"])
    except BusyError as error:
        log.warning("%s", error)
    except Exception as error:
        notify(settings, "gate_failed" if isinstance(error, GateError) else "run_failed", str(error))
        raise
