import polars as pl

from floodwall.learning.evaluation.figures import Evaluated
from floodwall.learning.evaluation.thresholds import set_threshold
from floodwall.learning.evaluation.trial import Trial
from floodwall.pipeline.artifacts import BASELINE, Artifacts
from floodwall.runtime.model import Model
from floodwall.support.progress import track
from floodwall.workspace.folder import Workspace


def trial_on(workspace: Workspace, split: str) -> Trial:
    artifacts, params = Artifacts(workspace), workspace.params
    features, real = artifacts.features(), artifacts.split(split)
    seen = artifacts.table("ingested/train").select(features).unique().with_columns(seen=pl.lit(True))
    novel = real.frame.join(seen, on=features, how="left", maintain_order="left")["seen"].is_null().to_numpy()
    return Trial(real, artifacts.generated(split), features, novel, params.evaluate, params.seed)


def exported(artifacts: Artifacts, name: str) -> Model:
    return Model(artifacts.graph(f"models/{name}/model"), artifacts.features())


def run(workspace: Workspace) -> None:
    """Set each exported model's threshold on validation, then measure it on validation and on test."""
    params, artifacts = workspace.params, Artifacts(workspace)
    validation, test = trial_on(workspace, "validation"), trial_on(workspace, "test")
    evaluated = {}
    for name in track([*params.detectors, BASELINE], "Evaluating", "model"):
        model = exported(artifacts, name).warm()
        threshold, basis = set_threshold(model.score(validation.real.columns), validation.real, params.threshold)
        figures = (trial.run(model.score, threshold) for trial in (validation, test))
        evaluated[name] = Evaluated(threshold, basis, len(model.graph), *figures)
    artifacts.write("evaluated", evaluated)
