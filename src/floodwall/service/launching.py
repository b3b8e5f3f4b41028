"""Starting BentoML's server on a workspace."""

import os
import sys
import tempfile
from typing import NoReturn

from floodwall.runtime.registry import Registry
from floodwall.service.access import require_token_for
from floodwall.support.processes import require_free
from floodwall.workspace.folder import Workspace
from floodwall.workspace.template import service_file


def _home(workspace: Workspace, host: str, port: int) -> str:
    """One for each service, since BentoML keeps the metrics there and wipes them when it starts."""
    if not os.access(workspace.state if workspace.state.exists() else workspace.root, os.W_OK):
        return tempfile.mkdtemp(prefix="floodwall-")  # a service account may only be able to read the workspace
    return str(workspace.state / f"bentoml-{os.getuid()}-{host}-{port}")


def launch(workspace: Workspace, host: str, port: int) -> NoReturn:
    """Become the server. What would keep it from serving is an error here, before any worker starts."""
    require_token_for(host)
    registry = Registry.of(workspace)
    _ = workspace.params, registry.newest_whole() or registry.champion()
    require_free(host, port, "Choose another --port, or an IP address of this machine for --host.")
    os.chdir(workspace.root)
    env = dict(os.environ, BENTOML_HOME=_home(workspace, host, port), FLOODWALL_WORKSPACE=str(workspace.root))
    where = ["--working-dir", str(service_file(workspace).parent), "--host", host, "--port", str(port)]
    os.execve(sys.executable, [sys.executable, "-m", "bentoml", "serve", "service:Floodwall", *where], env)
