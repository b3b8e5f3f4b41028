"""Both flows, served on the crons in params.yaml."""

import hashlib

from prefect import serve
from prefect.client.schemas.objects import ConcurrencyLimitConfig
from prefect.types.entrypoint import EntrypointType

from floodwall.workspace import Workspace
from flows.monitoring import monitoring
from flows.training import training

if __name__ == "__main__":
    workspace = Workspace.find()
    settings = workspace.params.operations
    # Workspaces that share a server must not take each other's runs.
    name = f"workspace-{hashlib.sha256(bytes(workspace.root)).hexdigest()[:8]}"
    # A run that comes due during the last one is dropped, not queued.
    alone = ConcurrencyLimitConfig(limit=1, collision_strategy="CANCEL_NEW")
    serve(
        *(
            flow.to_deployment(
                name,
                description=str(workspace.root),
                cron=cron,
                concurrency_limit=alone,
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
            for flow, cron in ((training, settings.train_cron), (monitoring, settings.monitor_cron))
        )
    )
