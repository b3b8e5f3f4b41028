"""The BentoML service. `floodwall serve` runs it, and `floodwall package` builds it into a Bento."""

import floodwall  # first, since it turns BentoML's telemetry off

# isort: split
import bentoml


@bentoml.service(name="floodwall", service_class=floodwall.Service)
class Floodwall(floodwall.Scorer):
    """Scores network flow records for DDoS: POST /v1/score. /openapi.json describes it."""
