from floodwall.features.selection import rank_by_anova
from floodwall.stages.artifacts import Artifacts
from floodwall.workspace import Workspace


def run(workspace: Workspace) -> None:
    """Keep the top features of the training split."""
    artifacts = Artifacts(workspace)
    train = artifacts.split("train")
    scores = rank_by_anova(train.columns, train.attack)
    artifacts.write_facts("selected", {"features": list(scores)[: workspace.params.select.k], "anova_f": scores})
