import polars as pl

from floodwall.detectors.shared import contract
from floodwall.evasion.hybrid import harden
from floodwall.evasion.search import Score
from floodwall.stages.artifacts import Artifacts
from floodwall.workspace import Workspace

# The model that evasions are mined against: near enough to the real ones, and quick to fit and query.
SPARRING = {"trees": 60, "learning_rate": 0.3}


def run(workspace: Workspace) -> None:
    """Add evasive attack rows to the training split."""
    params, artifacts = workspace.params, Artifacts(workspace)
    features = artifacts.facts("selected")["features"]

    def spar(rows: pl.DataFrame) -> Score:
        return contract.train("boosted", SPARRING, rows, features, params.seed).score

    hybrid = harden(artifacts.split("train"), artifacts.generated("train"), features, params.hybrid, spar, params.seed)
    artifacts.write_table("hybrid", hybrid)
