from floodwall.learning.features.selection import choose_features
from floodwall.pipeline.artifacts import Artifacts
from floodwall.workspace.folder import Workspace


def run(workspace: Workspace) -> None:
    """Keep the top features of the training split."""
    artifacts = Artifacts(workspace)
    train = artifacts.split("train")
    features = choose_features(train.columns, train.attack, workspace.params.select, workspace.params.seed)
    artifacts.write("selected", {"features": features})
