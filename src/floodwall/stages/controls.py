from collections.abc import Callable
from dataclasses import replace
from typing import Any

import polars as pl

from floodwall.detectors.shared import contract
from floodwall.evaluation.metrics import set_threshold, threshold_for
from floodwall.evaluation.resampling import cross_validate
from floodwall.params import GATE_METRICS
from floodwall.progress import track
from floodwall.recipe import SPARRING, fit_whole
from floodwall.stages.artifacts import Artifacts
from floodwall.stages.evaluate import trial_on
from floodwall.stages.hybrid import hybrid_for
from floodwall.traffic.dataset import Labelled
from floodwall.traffic.schema import Array, Columns
from floodwall.workspace import Workspace

QUICK_HYBRID = {"mining_rounds": 0, "max_base_rows": 10_000}
QUICK_TRIAL = {"adaptive_rows": 200}


def what_the_gan_adds(workspace: Workspace, winner: str) -> list[dict[str, Any]]:
    """The same model and amounts, with real rows in the generated ones' place."""
    params, artifacts, results = workspace.params, Artifacts(workspace), []
    quick, validation, test = params.controls.quick, artifacts.split("validation"), trial_on(workspace, "test")
    name, settings = ("boosted", SPARRING) if quick else (winner, params.detectors[winner])
    test = replace(test, params=test.params.model_copy(update=QUICK_TRIAL if quick else {}))
    for turn in track(range(2 * params.controls.gan_seeds), "Hardening with and without the GAN", "fit"):
        seed, with_gan = params.seed + turn // 2, turn % 2 == 0
        hybrid = params.hybrid.model_copy(
            update=(QUICK_HYBRID if quick else {}) | ({} if with_gan else {"generated_share": 0})
        )
        generate = params.generate.model_copy(update={} if with_gan else {"half_synthetic": False})
        varied = params.model_copy(update={"seed": seed, "hybrid": hybrid, "generate": generate})
        model = contract.train(name, settings, hybrid_for(artifacts, varied), test.ranking, seed)
        figures = test.run(model.score, set_threshold(model.score(validation.columns), validation, params.threshold)[0])
        shown = (*GATE_METRICS, "adv5_real", "adv9_real", "adv5_generated", "adv9_generated")
        results.append({"gan": with_gan, "seed": seed, **{key: figures[key] for key in shown}})
    return results


def _cross_validated(workspace: Workspace, winner: str) -> dict[str, Any]:
    """Over the training and validation splits. Each fold selects, generates, hardens and sets its own threshold."""
    params, artifacts = workspace.params, Artifacts(workspace)

    def fit(rows: Labelled) -> Callable[[Columns], Array]:
        for_threshold = pl.col("key") % 4 == 0
        model = fit_whole(Labelled(rows.frame.filter(~for_threshold)), params, winner, params.detectors[winner])
        threshold = threshold_for(
            model.score(Labelled(rows.frame.filter(for_threshold)).benign), params.threshold.target_fpr
        )
        return lambda columns: model.score(columns) > threshold

    rows = Labelled(pl.concat(artifacts.table(f"ingested/{split}") for split in ("train", "validation")))
    return cross_validate(rows, fit, params.controls.folds, params.seed)


def run(workspace: Workspace) -> None:
    """Checks on the method, for the report. Nothing is picked or gated by them."""
    params, artifacts = workspace.params.controls, Artifacts(workspace)
    winner = artifacts.facts("gated/verdict")["winner"]
    folds = _cross_validated(workspace, winner) if params.folds else None
    artifacts.write_facts(
        "controls", {"quick": params.quick, "gan": what_the_gan_adds(workspace, winner), "cross_validation": folds}
    )
