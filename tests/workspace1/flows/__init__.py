"""Prefect flows. `floodwall schedule` serves them."""

import floodwall  # noqa: F401 - before Prefect, since it turns the telemetry off
