"""The BentoML service. `floodwall serve` runs it, and `floodwall package` builds it into a Bento.

BentoML runs the workers, health checks and metrics. Floodwall's own application stands in front, so
BentoML's request handling, which can unpickle a body or fetch a URL, is never reached.
"""

import os
import socket
from pathlib import Path
from typing import Any

from floodwall.workspace import Workspace  # first, since it turns BentoML's telemetry off

# isort: split
import bentoml

# BentoML's process manager labels itself with this, and asking would send the host's name to a DNS server.
socket.getfqdn = lambda name="": name or socket.gethostname()

HERE = Path(__file__).resolve().parent
# A Bento has its params and registry beside this file, and logs traffic only where it is told to.
PACKAGED = (HERE / "params.yaml").exists()
WORKSPACE = Workspace(HERE if PACKAGED else HERE.parent)
TRAFFIC = os.environ.get("FLOODWALL_TRAFFIC") if PACKAGED else WORKSPACE.traffic


class Fronted(bentoml.Service):
    def to_asgi(self, is_main: bool = True) -> Any:
        from floodwall.api.app import Api  # only in a worker, where Prometheus knows its shared folder

        return Api(super().to_asgi(is_main), WORKSPACE, Path(TRAFFIC) if TRAFFIC else None)


@bentoml.service(
    name="floodwall",
    service_class=Fronted,
    workers=WORKSPACE.params.serve.workers,
    http={"host": "127.0.0.1"},
    logging={"access": {"enabled": False}},
)
class Floodwall:
    """Scores network flow records for DDoS: POST /v1/score. /openapi.json describes it."""
