"""Where does the GAN earn its place? Each use is set beside a Gaussian copula, and beside no added rows."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl

from experiments.lab import Lab, Run, Table, markdown, table
from experiments.learned_attacker import learned_evasions
from floodwall.learning.datasets.labelled import Labelled
from floodwall.learning.detectors.shared import contract
from floodwall.learning.evaluation.figures import Figures
from floodwall.learning.evaluation.thresholds import set_threshold
from floodwall.learning.evaluation.trial import Trial
from floodwall.learning.recipe import QUICK_MODEL, hybrid_set
from floodwall.learning.synthesis.generate import synthesise
from floodwall.records.columns import columns_of
from floodwall.support.files import write_text
from floodwall.workspace.params import EvaluateParams, GenerateParams, Params

SEEDS, RARE_ROWS, MADE_ROWS, STEPS = 5, 50, 2000, 1000
RARE_FAMILY = "syn"  # with udp-lag, which is much like it, left out. Those are the only two over TCP
ARMS = ("wgan", "copula", "nothing")
SMALL = {"mining_rounds": 0, "max_base_rows": 6000, "generated_share": 0, "applications": 0}


def _small(params: Params, seed: int) -> Params:
    return params.model_copy(update={"seed": seed, "hybrid": params.hybrid.model_copy(update=SMALL)})


def _figures(run: Run, rows: pl.DataFrame, test: Labelled, seed: int) -> Figures:
    model, validation = contract.train("boosted", QUICK_MODEL, rows, run.features(), seed), run.split("validation")
    threshold, _ = set_threshold(model.score(validation.columns), validation, run.workspace.params.threshold)
    trial = Trial(test, test.attacks, run.features(), np.ones(len(test), bool), EvaluateParams(adaptive_rows=500), seed)
    return trial.run(model.score, threshold)


def _for_a_rare_family(run: Run, seed: int) -> Iterator[Figures]:
    """The generator is fitted to that family's few rows alone, and its rows then join the family."""
    train, is_rare = run.split("train").frame, pl.col("family") == RARE_FAMILY
    rare = train.filter(is_rare).sample(RARE_ROWS, seed=seed)
    others = train.filter(~is_rare, ~pl.col("attack") | (pl.col("fwd_window") < 0))
    test = Labelled(run.split("test").frame.filter(is_rare | ~pl.col("attack")))
    for arm in ARMS:
        parts = [others, rare]
        if arm != "nothing":
            made = synthesise(columns_of(rare), MADE_ROWS, GenerateParams(kind=arm, steps=STEPS), seed)  # type: ignore[arg-type]
            parts.append(
                pl.DataFrame(made).with_columns(
                    attack=True, family=pl.lit(RARE_FAMILY), source=pl.lit(rare["source"][0])
                )
            )
        base = Labelled(pl.concat(parts, how="diagonal"))
        yield _figures(
            run, hybrid_set(base, base.attacks, None, run.features(), _small(run.workspace.params, seed)), test, seed
        )


def _as_an_attacker(run: Run, seed: int) -> Iterator[Figures]:
    """Each arm adds as many evasive rows to the same hardened set, which has had no mining."""
    train, params = run.split("train"), _small(run.workspace.params, seed)
    rows = hybrid_set(train, train.attacks, None, run.features(), params)
    target = contract.train("boosted", QUICK_MODEL, rows, run.features(), seed)
    for arm in (*ARMS, "search"):
        more = (
            [] if arm == "nothing" else [pl.DataFrame(learned_evasions(arm, target.score, train, 3 * MADE_ROWS, seed))]
        )
        more = [part.with_columns(attack=True, weight=params.hybrid.added_weight) for part in more]
        yield _figures(run, pl.concat([rows, *more], how="diagonal"), run.split("test"), seed)


def _over_seeds(title: str, run: Run, study: Callable[[Run, int], Iterator[Figures]], arms: tuple[str, ...]) -> Table:
    by_arm = zip(*(list(study(run, seed)) for seed in range(SEEDS)), strict=True)

    def cell(figures: tuple[Figures, ...], metric: str) -> str:
        values = [one.value(metric) for one in figures]
        return f"{np.mean(values):.4f} ({min(values):.4f} to {max(values):.4f})"

    rows: list[list[Any]] = [
        [arm, *(cell(figures, metric) for metric in ("recall", "fpr", "adaptive_recall"))]
        for arm, figures in zip(arms, by_arm, strict=True)
    ]
    return table(title, ("Added rows", "Recall", "False-positive rate", "Adaptive recall"), rows)


def run(lab: Lab) -> None:
    with lab.floodwall(lab.data("flows/cicddos2019")) as ingested:
        tables = [
            _over_seeds(f"A family with {RARE_ROWS} real rows", ingested, _for_a_rare_family, ARMS),
            _over_seeds("As a learned attacker", ingested, _as_an_attacker, (*ARMS, "search")),
        ]
    write_text(lab.root / "reports" / "generator.md", markdown(tables))
