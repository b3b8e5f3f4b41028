import numpy as np
import polars as pl
import pytest
from helpers import ROOT, labelled
from scipy.stats import binomtest
from sklearn.feature_selection import f_classif

from floodwall.learning.datasets.labelled import Labelled
from floodwall.learning.detectors.shared import contract
from floodwall.learning.evaluation.figures import Figures
from floodwall.learning.evaluation.gates import failures, pick_winner, regressions
from floodwall.learning.evaluation.thresholds import set_threshold, threshold_for
from floodwall.learning.evaluation.trial import Trial
from floodwall.learning.features.selection import anova_f, rank_by_anova
from floodwall.records.columns import size
from floodwall.records.schema import CORE
from floodwall.support.statistics import Rate, rate
from floodwall.workspace.folder import Workspace

PARAMS = Workspace(ROOT).params
TRAIN, VALIDATION, TEST = (labelled(4000, 1200, seed) for seed in (1, 2, 3))
RANKING = list(rank_by_anova(TRAIN.columns, TRAIN.attack))
QUICK = PARAMS.evaluate.model_copy(update={"adaptive_rows": 200, "adaptive_queries": 30})
TRIAL = Trial(TEST, VALIDATION.attacks, RANKING, np.ones(len(TEST), bool), QUICK, 0)


def failed(figures):
    return {check.metric for check in failures(figures, PARAMS.gate)}


def figures(groups=(), **changes):
    good = {"recall": 0.999, "fpr": 0.001, "adv5_recall": 0.999, "adv9_recall": 0.999, "adaptive_recall": 0.97}
    rates = {metric: Rate(value, 0, 1, 1000) for metric, value in (good | changes).items()}
    none = {metric: {} for metric in ("source_recall", "source_fpr", "family_recall", "raw_recall")}
    return Figures(rates, none | dict(groups), None, [], [])


def test_the_clean_baseline_fails_although_it_looks_good():
    forest = contract.train("forest", {"trees": 50}, TRAIN.frame, RANKING, 0)
    result = TRIAL.run(forest.score, threshold_for(forest.score(VALIDATION.benign), 0.001))
    assert result.value("recall") > 0.97 and result.value("fpr") < 0.005
    assert {"adv5_recall", "adv9_recall", "adaptive_recall"} <= failed(result)


def test_flagging_everything_fails():
    result = TRIAL.run(lambda columns: np.ones(size(columns)), 0.5)
    assert result.value("recall") == result.value("adaptive_recall") == result.value("fpr") == 1
    assert failed(result) == {"fpr"}


def test_a_small_source_or_family_fails_alone_once_it_has_enough_rows():
    def groups(rows, *metrics):
        return {metric: {"large": Rate(1.0, 0, 1, 9000), "small": Rate(0.5, 0, 1, rows)} for metric in metrics}

    assert failed(figures(groups(200, "family_recall", "source_recall"))) == {"family_recall", "source_recall"}
    assert failed(figures(groups(199, "family_recall"))) == set()


def test_the_winner_passes_then_is_strongest_and_depends_on_nothing_else():
    candidates = {"fails": figures(recall=0.98, adaptive_recall=1), "weak": figures(adaptive_recall=0.92)}
    assert pick_winner(candidates, PARAMS.gate) == "weak"
    candidates |= {"nearly": figures(adaptive_recall=0.9699), "twin": figures(), "best": figures()}
    assert (
        pick_winner(candidates, PARAMS.gate) == pick_winner(dict(reversed(candidates.items())), PARAMS.gate) == "best"
    )


def test_a_challenger_may_be_worse_only_within_the_tolerance():
    def objections(challenger, champion):
        return regressions(challenger, champion, PARAMS.promote.tolerance, PARAMS.gate)

    assert objections(figures(recall=0.998), figures()) == []
    assert objections(figures(adaptive_recall=0.93), figures()) == [
        "Adaptive recall is 0.9300 against the champion's 0.9700"
    ]
    # This champion's recall comes from flagging a fifth of ordinary traffic.
    assert objections(figures(adaptive_recall=0.93), figures(fpr=0.2)) == []


def test_the_threshold_meets_its_target_on_new_rows():
    rng = np.random.default_rng(0)
    exceeded = [1 - threshold_for(rng.random(3000), 0.001) for _ in range(500)]
    assert 0.0008 < np.mean(exceeded) < 0.0011


def test_the_own_network_sets_the_threshold_once_it_has_enough_rows():
    def threshold(own_rows):
        frame = pl.DataFrame({"source": ["own"] * own_rows + ["lab"] * 50_000, "attack": False})
        scores = np.concatenate([np.linspace(0, 0.9, own_rows), np.linspace(0, 0.5, 50_000)])
        return set_threshold(scores, Labelled(frame), PARAMS.threshold)

    assert threshold(1000) == (0.9, "own")
    assert threshold(999)[0] < 0.87 and threshold(999)[1] == "all sources"


def test_intervals_and_anova_agree_with_the_libraries():
    ours, theirs = rate(np.arange(500) >= 3), binomtest(497, 500).proportion_ci(method="wilson")
    assert (ours.low, ours.high) == pytest.approx(tuple(theirs), abs=1e-5)
    values = TRAIN.columns["iat_max"].astype(float)
    assert anova_f(values, TRAIN.attack) == pytest.approx(f_classif(values[:, None], TRAIN.attack)[0][0])


def test_missing_the_one_record_that_repeats_fails_by_raw_rows_alone():
    family = TEST.frame.filter("attack")["family"].mode().sort()[0]
    missed = TEST.frame.filter(family=family).sort("duration")["duration"][-1]
    frame = TEST.frame.filter(~pl.col("attack") | (pl.col("family") == family))
    frame = frame.with_columns(count=pl.when("attack", duration=missed).then(5000).otherwise(1))
    trial = Trial(Labelled(frame), VALIDATION.attacks, RANKING, np.ones(frame.height, bool), QUICK, 0)
    known = frame.filter("attack", pl.col("duration") != missed).select(pl.struct(CORE).hash()).to_series().implode()
    result = trial.run(
        lambda rows: pl.DataFrame(rows).select(pl.struct(CORE).hash().is_in(known))[:, 0].to_numpy(), 0.5
    )
    assert result.value("recall") > 0.99 and "raw_recall" in failed(result) and "family_recall" not in failed(result)
