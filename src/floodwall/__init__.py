"""Floodwall: train, harden, gate and serve a DDoS detector."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from floodwall.errors import InputError

if TYPE_CHECKING:
    from floodwall.api.hosting import Scorer, Service
    from floodwall.champion import Champion, load
    from floodwall.operations.deploying import serve_flows
    from floodwall.operations.jobs import monitor, report_crash, retrain

__all__ = ["Champion", "InputError", "Scorer", "Service", "load", "monitor", "report_crash", "retrain", "serve_flows"]

# Each is loaded on first use, so that the command line starts quickly.
_HOMES = {
    "Champion": "floodwall.champion",
    "load": "floodwall.champion",
    # For a workspace's serving/ and flows/.
    "Scorer": "floodwall.api.hosting",
    "Service": "floodwall.api.hosting",
    "monitor": "floodwall.operations.jobs",
    "report_crash": "floodwall.operations.jobs",
    "retrain": "floodwall.operations.jobs",
    "serve_flows": "floodwall.operations.deploying",
}

# These libraries phone home unless told otherwise before their first import.
os.environ.update(
    DO_NOT_TRACK="1",
    DVC_NO_ANALYTICS="1",
    GX_ANALYTICS_ENABLED="false",
    BENTOML_DO_NOT_TRACK="true",
    ORT_DISABLE_TELEMETRY="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'floodwall' has no attribute '{name}'")
    return getattr(importlib.import_module(_HOMES[name]), name)
