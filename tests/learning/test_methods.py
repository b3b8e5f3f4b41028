"""The papers' methods, as options of the pipeline."""

import numpy as np
import polars as pl
import pytest
from helpers import ROOT, as_cic, floodwall, labelled, read, set_params, simulated
from scipy.special import logit
from servers import serving

from experiments.measures import recoverable
from floodwall.learning.datasets.labelled import Labelled
from floodwall.learning.detectors.shared import contract
from floodwall.learning.evaluation.resampling import cross_validate
from floodwall.learning.features.selection import choose_features
from floodwall.learning.synthesis import gan
from floodwall.learning.synthesis.concealing import Concealer
from floodwall.learning.synthesis.generate import synthesise
from floodwall.records.columns import matrix
from floodwall.records.schema import CORE
from floodwall.support.errors import InputError
from floodwall.workspace.folder import Workspace
from floodwall.workspace.params import DebiasParams, SelectParams

TRAIN, HELD_OUT = labelled(), labelled(seed=2)
GENERATE = Workspace(ROOT).params.generate


def test_each_selector_finds_the_columns_that_matter():
    rng = np.random.default_rng(0)
    attack = rng.random(2000) < 0.5
    columns = {name: rng.random(2000) + attack * {"iat_max": 0.6, "bwd_bytes": 0.8}.get(name, 0) for name in CORE}

    def chosen(method, **more):
        return choose_features(columns, attack, SelectParams(**{"method": method, "k": 2, "columns": []} | more), 0)

    assert (
        chosen("anova")
        == chosen("forest")
        == chosen("list", columns=["Flow IAT Max", "bwd_bytes"])
        == ["bwd_bytes", "iat_max"]
    )
    with pytest.raises(InputError, match="idle_mean"):
        chosen("list", columns=["Idle Mean"])


def test_bic_finds_the_components_and_the_priors_decide_a_tie():
    rng = np.random.default_rng(0)
    centres = np.concatenate([np.repeat([0, 20, 40], 900), np.repeat([40, 60], 100)])
    rows = pl.DataFrame({"duration": centres + rng.normal(size=2900), "attack": np.arange(2900) < 2700, "weight": 1.0})
    settings = {"log": False, "attack_sizes": [1, 2, 3, 4, 5], "benign_sizes": [1, 2, 3]}
    detector = contract.train("mixture", settings, rows, ["duration"], 0)
    assert detector.fitted.notes["components"] == {"attack": 3, "benign": 2}
    assert (detector.score({"duration": np.array([20, 40, 60])}) > 0.5).tolist() == [True, True, False]


def test_an_interrupted_gan_resumes_to_the_same_rows(tmp_path, monkeypatch, capsys):
    params = GENERATE.model_copy(update={"kind": "gan", "steps": 30, "batch": 32, "debias": DebiasParams(strength=1)})
    monkeypatch.setattr(gan, "CHECKPOINT_STEPS", 10)
    unbroken, penalty, steps = synthesise(TRAIN.attacks, 100, params, 0), Concealer.penalty, iter(range(25))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(Concealer, "penalty", lambda self, fake: (next(steps), penalty(self, fake))[1])
        synthesise(TRAIN.attacks, 100, params, 0, tmp_path)
    assert pl.DataFrame(synthesise(TRAIN.attacks, 100, params, 0, tmp_path)).equals(pl.DataFrame(unbroken))
    assert "from step 20" in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_debiasing_hides_the_attributes_from_a_fresh_probe():
    def leak(strength):
        settings = {"members": 1, "epochs": 60, "learning_rate": 0.005, "debias": {"strength": strength}}
        detector, total = contract.train("ensemble", settings, TRAIN.frame, CORE, 0), 0
        for rows in (HELD_OUT.attacks, HELD_OUT.benign):
            odds = logit(detector.score(rows).astype(float).clip(1e-30, 1 - 1e-9))
            total += recoverable(odds[:, None], {name: rows[name] for name in DebiasParams().attributes}, 0)
        return total

    assert leak(0.3) < leak(0) * 0.7


def test_debiasing_loosens_a_generators_hold_on_the_attributes():
    def leak(strength):
        params = GENERATE.model_copy(update={"steps": 600, "repair": False, "debias": DebiasParams(strength=strength)})
        rows, hidden = synthesise(TRAIN.attacks, 2000, params, 0), params.debias.attributes
        return recoverable(
            matrix(rows, [name for name in CORE if name not in hidden]), {name: rows[name] for name in hidden}, 0
        )

    assert leak(5) < leak(0) - 0.1


def test_folds_are_stratified_and_never_see_their_own_test_rows():
    def memorise(rows):
        assert rows.attack.mean() == pytest.approx(TRAIN.attack.mean(), abs=0.003)
        known = set(map(bytes, matrix(rows.attacks, CORE)))
        return lambda columns: np.array([bytes(row) in known for row in matrix(columns, CORE)])

    distinct = Labelled(TRAIN.frame.unique(CORE, maintain_order=True))
    assert [fold.recall for fold in cross_validate(distinct, memorise, 4, 0).folds] == [0] * 4


def test_papers_b_and_c_go_through_the_pipeline_to_the_service(workspace):
    anything = dict.fromkeys(("recall", "adv5_recall", "adv9_recall", "adaptive_recall", "family_recall"), 0)
    set_params(
        workspace,
        {"mixture": {"by_family": True, "scale": "minmax", "pca": 8, "attack_sizes": [2], "benign_sizes": [8]}},
        select={"method": "forest"},
        generate={"kind": "gan", "half_synthetic": True, "steps": 20, "rows": 2000},
        hybrid={"swapped": 0, "changed": 0, "mining_rounds": 0},
        gate=anything,
        controls={"gan_seeds": 0, "folds": 2},
        promote={"tolerance": dict.fromkeys(("fpr", *list(anything)[:4]), 1)},
    )
    floodwall(workspace, "run")
    parts = pl.read_parquet(workspace / "build/hybrid.parquet").group_by("origin", "attack").len()
    assert parts.height == 4 and parts["len"].n_unique() == 1
    assert len(read(workspace, "build/controls.json")["cross_validation"]["folds"]) == 2
    assert "What mixture calls each family" in (workspace / "reports/index.html").read_text()

    records = simulated(seed=9)
    as_cic(records).write_csv(workspace / "in.csv")
    floodwall(workspace, "score", "in.csv", "-o", "out.csv")
    named = pl.read_csv(workspace / "out.csv")["family"]
    assert named.count() > 100 and (named == records["label"]).filter(records["label"] != "benign").mean() > 0.8
    with serving(workspace, workspace / "serve.log") as client:
        answer = client.post("/v1/score", content=(workspace / "in.csv").read_bytes()).json()
    assert answer["families"] == named.to_list()
