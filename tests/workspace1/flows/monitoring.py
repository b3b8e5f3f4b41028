"""Monitoring: the drift check, and what follows from it."""

from typing import Any

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE

from floodwall.errors import BusyError
from floodwall.operations.notify import notify
from floodwall.operations.watching import check_drift
from floodwall.stages.repro import has_new_data
from floodwall.workspace import Workspace
from flows.training import training


@task(task_run_name="drift", cache_policy=NO_CACHE)
def drift() -> dict[str, Any]:
    return check_drift(Workspace.find())


def _next_step(workspace: Workspace, advice: str) -> tuple[bool, str]:
    try:
        if has_new_data(workspace):
            return True, "Retraining on the new labelled data."
    except BusyError:
        return False, "A training run is under way."
    return False, f"There is no new labelled data. {advice}"


@flow(name="floodwall-monitoring")
def monitoring() -> str:
    """On drift, retrain if there is new labelled data. The service's own verdicts are never labels."""
    workspace, log = Workspace.find(), get_run_logger()
    found = drift()
    log.info("Traffic is %s. Report: %s", found["status"], found["report"])
    if found["status"] == "drifted":
        retrain, step = _next_step(workspace, found["advice"])
        text = " ".join(["Traffic has drifted.", *found["findings"], step])
        log.warning("%s", text)
        notify(workspace.params.operations, "drift", text, report=found["report"], retraining=retrain)
        if retrain:
            training()
    return found["status"]
