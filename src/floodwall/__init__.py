"""Floodwall: train, harden, gate and serve a DDoS detector."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from floodwall.support.errors import InputError

if TYPE_CHECKING:
    from floodwall.pipeline.schedule.deploying import run_on_schedule
    from floodwall.pipeline.schedule.jobs import monitor, report_crash, retrain
    from floodwall.runtime.champion import Champion, load
    from floodwall.service.hosting import Scorer, Service

__all__ = ["Champion", "InputError", "load"]
__all__ += ["Scorer", "Service", "monitor", "report_crash", "retrain", "run_on_schedule"]  # for serving/ and flows/

# Each is loaded on first use, so that the command line starts quickly.
_HOMES = {
    "runtime.champion": ("Champion", "load"),
    "service.hosting": ("Scorer", "Service"),
    "pipeline.schedule.jobs": ("monitor", "report_crash", "retrain"),
    "pipeline.schedule.deploying": ("run_on_schedule",),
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
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"floodwall.{home}"), name)
    raise AttributeError(f"module 'floodwall' has no attribute '{name}'")
