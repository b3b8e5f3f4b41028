"""Deploying training and monitoring to Prefect."""

import hashlib
from typing import Any

from prefect import get_client, serve
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter
from prefect.states import Crashed
from prefect.types.entrypoint import EntrypointType

from floodwall.monitoring.notify import notify
from floodwall.workspace.folder import Workspace


def _close_abandoned_runs(workspace: Workspace, name: str) -> None:
    """A run that died together with its schedule would show as running for ever, and nobody would hear of it."""
    ours = DeploymentFilter(name={"any_": [name]})
    begun = FlowRunFilter(state={"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}})
    with get_client(sync_client=True) as client:
        abandoned = client.read_flow_runs(deployment_filter=ours, flow_run_filter=begun)
        for run in abandoned:
            client.set_flow_run_state(run.id, Crashed(message="The schedule was stopped during this run."), force=True)
    if abandoned:
        text = "The schedule was stopped during a run. It is up again, and the next run takes up what was left."
        notify(workspace.params.operations, "run_failed", text)


def run_on_schedule(training: Any, monitoring: Any) -> None:
    """Serve both on the crons in params.yaml, until stopped."""
    workspace = Workspace.find()
    settings = workspace.params.operations
    # Workspaces that share a server must not take each other's runs.
    name = f"workspace-{hashlib.sha256(bytes(workspace.root)).hexdigest()[:8]}"
    _close_abandoned_runs(workspace, name)
    # The workspace's lock keeps runs apart. Prefect's concurrency limit would keep a killed run's place for good.
    deployments = [
        flow.to_deployment(name, description=str(workspace.root), cron=cron, entrypoint_type=EntrypointType.MODULE_PATH)
        for flow, cron in ((training, settings.train_cron), (monitoring, settings.monitor_cron))
    ]
    serve(*deployments)
