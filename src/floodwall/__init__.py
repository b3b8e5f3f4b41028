"""Floodwall: train, harden, gate and serve a DDoS detector."""

import os

# These libraries phone home unless told otherwise before their first import.
os.environ.update(
    DO_NOT_TRACK="1",
    DVC_NO_ANALYTICS="1",
    GX_ANALYTICS_ENABLED="false",
    BENTOML_DO_NOT_TRACK="true",
    ORT_DISABLE_TELEMETRY="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
)
