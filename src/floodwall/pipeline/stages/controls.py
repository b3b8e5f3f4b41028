from collections.abc import Callable
from dataclasses import replace

import polars as pl

from floodwall.learning.datasets.labelled import Labelled
from floodwall.learning.detectors.shared import contract
from floodwall.learning.evaluation.controls import Controls, CrossValidation, Hardening
from floodwall.learning.evaluation.resampling import cross_validate
from floodwall.learning.evaluation.thresholds import set_threshold, threshold_for
from floodwall.learning.evaluation.verdict import Verdict
from floodwall.learning.recipe import QUICK_MODEL, fit_whole
from floodwall.pipeline.artifacts import Artifacts
from floodwall.pipeline.stages.evaluate import trial_on
from floodwall.pipeline.stages.hybrid import hybrid_for
from floodwall.records.schema import Array, Columns
from floodwall.support.progress import track
from floodwall.workspace.folder import Workspace
from floodwall.workspace.params import Params

QUICK_HYBRID = {"mining_rounds": 0, "max_base_rows": 10_000}
QUICK_TRIAL = {"adaptive_rows": 200}


def _varied(params: Params, seed: int, with_gan: bool) -> Params:
    hybrid, generate = params.hybrid, params.generate
    if params.controls.quick:
        hybrid = hybrid.model_copy(update=QUICK_HYBRID)
    if not with_gan:
        hybrid = hybrid.model_copy(update={"generated_share": 0})
        generate = generate.model_copy(update={"half_synthetic": False})
    return params.model_copy(update={"seed": seed, "hybrid": hybrid, "generate": generate})


def what_the_gan_adds(workspace: Workspace, winner: str) -> list[Hardening]:
    """The same model and amounts, with real rows in the generated ones' place."""
    params, artifacts = workspace.params, Artifacts(workspace)
    validation, test = artifacts.split("validation"), trial_on(workspace, "test")
    name, settings = winner, params.detectors[winner]
    if params.controls.quick:
        name, settings = "boosted", QUICK_MODEL
        test = replace(test, params=test.params.model_copy(update=QUICK_TRIAL))

    seeds, results = range(params.seed, params.seed + params.controls.gan_seeds), []
    fits = [(seed, with_gan) for seed in seeds for with_gan in (True, False)]
    for seed, with_gan in track(fits, "Hardening with and without the GAN", "fit"):
        model = contract.train(
            name, settings, hybrid_for(artifacts, _varied(params, seed, with_gan)), test.ranking, seed
        )
        threshold, _ = set_threshold(model.score(validation.columns), validation, params.threshold)
        results.append(Hardening(with_gan, seed, test.run(model.score, threshold).numbers()))
    return results


def _cross_validated(workspace: Workspace, winner: str) -> CrossValidation:
    """Over the training and validation splits. Each fold selects, generates, hardens and sets its own threshold."""
    params, artifacts = workspace.params, Artifacts(workspace)

    def fit(rows: Labelled) -> Callable[[Columns], Array]:
        for_threshold = pl.col("key") % 4 == 0
        model = fit_whole(Labelled(rows.frame.filter(~for_threshold)), params, winner, params.detectors[winner])
        benign_scores = model.score(Labelled(rows.frame.filter(for_threshold)).benign)
        threshold = threshold_for(benign_scores, params.threshold.target_fpr)
        return lambda columns: model.score(columns) > threshold

    rows = Labelled(pl.concat(artifacts.table(f"ingested/{split}") for split in ("train", "validation")))
    return cross_validate(rows, fit, params.controls.folds, params.seed)


def run(workspace: Workspace) -> None:
    """Checks on the method, for the report. Nothing is picked or gated by them."""
    params, artifacts = workspace.params.controls, Artifacts(workspace)
    winner = artifacts.read("gated/verdict", Verdict).winner
    folds = _cross_validated(workspace, winner) if params.folds else None
    artifacts.write("controls", Controls(params.quick, what_the_gan_adds(workspace, winner), folds))
