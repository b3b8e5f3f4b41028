"""Floodwall: train, harden, gate and serve a DDoS detector."""

import os
from typing import TYPE_CHECKING, Any

from floodwall.errors import InputError

if TYPE_CHECKING:
    from floodwall.champion import Champion, load

__all__ = ["Champion", "InputError", "load"]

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
    """Loaded on first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'floodwall' has no attribute '{name}'")
    from floodwall import champion

    return getattr(champion, name)
