"""What training and monitoring do on the schedule. A workspace's flows/ only names them."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from filelock import FileLock
from prefect import get_run_logger, task
from prefect.artifacts import create_markdown_artifact, create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed, State

from floodwall.learning.evaluation.verdict import Verdict
from floodwall.monitoring import log
from floodwall.monitoring.checking import check_drift
from floodwall.monitoring.notify import notify
from floodwall.pipeline import repro
from floodwall.pipeline.artifacts import Artifacts
from floodwall.pipeline.decision import Decision, decision_path
from floodwall.pipeline.exclusive import exclusive_run
from floodwall.reports.drift import DriftReport, publish
from floodwall.runtime.registry import Registry
from floodwall.support.errors import BusyError, GateError, InputError, RunError
from floodwall.support.files import read_as, write_json
from floodwall.workspace.folder import Workspace
from floodwall.workspace.params import OperationsParams

SETTINGS_AT_START = "FLOODWALL_OPERATIONS"  # set by `floodwall schedule`


def _settings() -> OperationsParams:
    """A broken params.yaml is one of the failures to tell of, so it must not be needed for the telling."""
    with suppress(InputError, OSError):
        return Workspace.find().params.operations
    return OperationsParams.model_validate_json(os.environ.get(SETTINGS_AT_START, "{}"))


@contextmanager
def _telling_of_failure(what: str) -> Iterator[None]:
    try:
        yield
    except GateError as error:
        notify(_settings(), "gate_failed", str(error))
        raise
    except Exception as error:
        notify(_settings(), "run_failed", f"{what} failed. {error}")
        raise


def report_crash(flow: Any, flow_run: Any, state: Any) -> None:
    """A Prefect hook, for a run whose process was killed."""
    notify(_settings(), "run_failed", f"A run of {flow.name} ended before it was done. {state.message or ''}".strip())


# DVC decides what is stale: Prefect would judge a file by its name.
@task(task_run_name="{name}", cache_policy=NO_CACHE)
def _stage(name: str) -> None:
    repro.repro(Workspace.find(), "--single-item", name)


def _show_gates(workspace: Workspace) -> None:
    verdict = Artifacts(workspace).read("gated/verdict", Verdict)
    rows = [
        {"gate": check.title, "measured": check.measured, "needs": check.needs, "passed": check.passed}
        for check in verdict.checks[verdict.winner]
    ]
    create_table_artifact(rows, "gates", f"Gates of {verdict.winner}")


def _run_stages(workspace: Workspace) -> None:
    registry = Registry.of(workspace)
    champion, candidates = registry.current(), registry.candidates()
    for name in repro.stage_names(workspace):
        _stage(name)
        if name == "gate":
            _show_gates(workspace)
        if name == "promote":
            decision = read_as(decision_path(workspace), Decision)
            get_run_logger().info("%s", decision.text)
            if decision.champion != champion and decision.champion == decision.stored:
                notify(_settings(), "promoted", f"{decision.champion} is the new champion.", model=decision.champion)
            elif registry.candidates() != candidates:
                notify(_settings(), "candidate", decision.text, model=decision.stored)


def retrain() -> None:
    """Run each stage as a Prefect task, unless nothing has changed or another run is at it."""
    with _telling_of_failure("Training"):
        workspace = Workspace.find()
        try:
            with exclusive_run(workspace):
                repro.prepare(workspace)
                if repro.stale_stages(workspace):
                    _run_stages(workspace)
                else:
                    get_run_logger().info("Nothing has changed since the last run.")
        except BusyError as error:
            get_run_logger().warning("%s", error)


@dataclass(frozen=True)
class LastCheck:
    report: DriftReport
    newest: int  # when the last record that it saw was logged, in nanoseconds
    told: bool = False  # the operator has heard of its drift


@task(task_run_name="drift", cache_policy=NO_CACHE)
def _check(last: LastCheck | None) -> LastCheck:
    """The last check stands until the champion changes or enough new traffic has come to judge by."""
    workspace = Workspace.find()
    window = log.latest(workspace.traffic, workspace.params.drift.window_rows)
    logged = window["logged"].to_list() if window.height else [0]
    if last and last.report.model == Registry.of(workspace).current():
        needed = 1 if last.report.status == "too_few_rows" else workspace.params.drift.min_rows
        if sum(time > last.newest for time in logged) < min(needed, len(logged)):
            return last
    return LastCheck(publish(workspace, check_drift(workspace)), logged[-1])


def _can_retrain(workspace: Workspace, advice: str) -> tuple[bool, str]:
    """And the reason, for the operator."""
    try:
        with exclusive_run(workspace):
            repro.prepare(workspace)
            if repro.has_new_data(workspace):
                return True, "Retraining on the new labelled data."
    except BusyError:
        return False, "A training run is under way."
    except (InputError, RunError) as error:  # which must not keep the news of drift from going out
        return False, f"It cannot retrain: {error}"
    return False, f"There is no new labelled data. {advice}"


def monitor(retrain: Callable[[], object]) -> State:
    """Check the served traffic for drift. Return a state that is named after what was found."""
    with _telling_of_failure("The drift check"):
        workspace, retraining = Workspace.find(), False
        path = workspace.state / "last-drift-check.json"
        with FileLock(path.with_suffix(".lock")):  # runs that were missed come due together
            last = read_as(path, LastCheck) if path.exists() else None
            check = _check(last)
            report, is_new = check.report, check != last
            if is_new:
                create_markdown_artifact(report.as_markdown(), "drift", report.headline)
            if report.status == "drifted":
                retraining, next_step = _can_retrain(workspace, report.advice)
                if retraining or not check.told:
                    text = " ".join(["Traffic has drifted.", *report.findings, report.age, next_step])
                    get_run_logger().warning("%s", text)
                    told = notify(_settings(), "drift", text, report=report.report, retraining=retraining)
                    check = replace(check, told=told)
            write_json(path, check)
    if retraining:
        retrain()
    if not is_new:
        return Completed(name="No new traffic", message=f"The check of {report.time} stands. {report.headline}.")
    return Completed(name=report.status.replace("_", " ").capitalize(), message=f"{report.headline}. {report.report}")
