"""Running under BentoML, which brings the workers, health checks, metrics, packaging and a client.

Floodwall's routes stand in front, so BentoML's own handling of a body, which can unpickle it or fetch a URL, is never
reached.
"""

import inspect
import json
import os
import socket
from pathlib import Path
from typing import Any

import bentoml
import zmq

from floodwall.runtime.registry import Registry
from floodwall.runtime.scorer import Judged, judge
from floodwall.service.answers import JSON, as_json
from floodwall.service.bodies import tables_in
from floodwall.service.limits import Limits
from floodwall.sources.tables.reader import to_batch
from floodwall.support.processes import end_with
from floodwall.support.startup import keep_freed_memory
from floodwall.workspace.folder import Workspace
from floodwall.workspace.params import Params

# From the supervisor to its workers, so that one which is restarted needs no params.yaml and has the others' limits.
WORKSPACE, PARAMS = "FLOODWALL_WORKSPACE", "FLOODWALL_SERVING_PARAMS"


def _lock_the_supervisor() -> None:
    """BentoML's supervisor opens two ZeroMQ ports on loopback, with no password and no setting to close them.

    Through one, any local account could run a program as ours, and so read the token. Nothing of ours uses them.
    So each socket that this process makes demands a key, and the key is thrown away.
    """
    context: zmq.Context[Any] = zmq.Context.instance()
    context.setsockopt(zmq.CURVE_SECRETKEY, zmq.curve_keypair()[1])
    context.setsockopt(zmq.CURVE_SERVER, 1)
    # It also labels itself with this, and asking would send the host's name to a DNS server.
    socket.getfqdn = lambda name="": name or socket.gethostname()


class Scorer:
    """The base of the class in serving/service.py. It declares the API that BentoML's client offers."""

    bento_service: Service  # BentoML sets this

    @bentoml.api(route="/v1/score")
    def score(self, records: list[dict[str, Any]]) -> dict[str, Any]:
        """Give each record a score and a verdict, in order."""
        # This serves callers in the same process. Over HTTP, the route of the same name answers.
        bundle = self.bento_service.registry.champion()
        body = json.dumps({"records": records}).encode()
        tables = tables_in(body, JSON, bundle.extra, Limits(len(body), len(records)))
        judged = Judged.joined([judge(bundle, to_batch(table, bundle.extra)) for table in tables])
        return json.loads(b"".join(as_json(judged, bundle)))


class Service(bentoml.Service):
    """The `service_class` of serving/service.py. It serves the champion of the workspace or Bento that it is in."""

    def __init__(self, **options: Any) -> None:
        folder = Path(inspect.getfile(options["inner"])).resolve().parent
        # A Bento has its params and registry beside the service, and logs traffic only where it is told to.
        is_bento = (folder / "params.yaml").exists()
        workspace = Workspace(folder if is_bento else Path(os.environ.get(WORKSPACE, folder.parent)))
        traffic = os.environ.get("FLOODWALL_TRAFFIC") if is_bento else workspace.traffic
        self.registry = Registry.of(workspace)
        self._traffic = Path(traffic) if traffic else None

        self._is_worker = PARAMS in os.environ and json.loads(os.environ[PARAMS])["supervisor"] == os.getppid()
        if self._is_worker:
            self._params = Params.model_validate(json.loads(os.environ[PARAMS])["params"])
        else:
            self._params = workspace.params
            needed = self._params.model_dump(mode="json", include={"serve": True, "data": {"labels"}})
            os.environ[PARAMS] = json.dumps({"supervisor": os.getpid(), "params": needed})
            _lock_the_supervisor()
        defaults = {
            "workers": self._params.serve.workers,
            "http": {"host": "127.0.0.1"},
            "logging": {"access": {"enabled": False}},
        }
        super().__init__(**options | {"config": defaults | options["config"]})

    def to_asgi(self, is_main: bool = True) -> Any:
        from floodwall.service.app import build_app  # only in a worker, where Prometheus knows its shared folder

        if self._is_worker:
            end_with(os.getppid())  # or it would keep the port after its supervisor was killed
            keep_freed_memory()
        return build_app(super().to_asgi(is_main), self.registry, self._params, self._traffic)
