import polars as pl

from floodwall.learning.recipe import hybrid_set
from floodwall.pipeline.artifacts import Artifacts
from floodwall.workspace.folder import Workspace
from floodwall.workspace.params import Params


def hybrid_for(artifacts: Artifacts, params: Params) -> pl.DataFrame:
    benign = artifacts.generated("benign") if params.generate.half_synthetic else None
    features = artifacts.features()
    return hybrid_set(artifacts.split("train"), artifacts.generated("train"), benign, features, params)


def run(workspace: Workspace) -> None:
    """Add evasive attack rows to the training split."""
    artifacts = Artifacts(workspace)
    artifacts.write_table("hybrid", hybrid_for(artifacts, workspace.params))
