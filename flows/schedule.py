"""Both flows, served on the crons in params.yaml. `floodwall schedule` runs this."""

import floodwall
from flows.monitoring import monitoring
from flows.training import training

if __name__ == "__main__":
    floodwall.run_on_schedule(training, monitoring)
