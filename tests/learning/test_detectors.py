"""The one suite that every detector passes."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import labelled

from floodwall.learning.detectors import available
from floodwall.learning.detectors.shared import contract
from floodwall.learning.detectors.shared.exporting import export
from floodwall.records.columns import take
from floodwall.records.schema import CORE
from floodwall.support.errors import InputError, RunError

TRAIN, HELD_OUT = labelled(), labelled(seed=2)
QUICK = {"trees": 20, "max_steps": 120, "batch": 128, "learning_rate": 0.01}


def train(name, **settings):
    known = contract.module_of(name).Settings.model_fields
    quick = {
        key: value for key, value in QUICK.items() if key in known and (key != "learning_rate" or "batch" in known)
    }
    return contract.train(name, quick | settings, TRAIN.frame, CORE, 0)


def balanced_accuracy(scores):
    return ((scores[HELD_OUT.attack] > 0.5).mean() + (scores[~HELD_OUT.attack] <= 0.5).mean()) / 2


@pytest.mark.parametrize("name", available())
def test_it_learns_exports_and_repeats(name):
    model, agreement = export(train(name), HELD_OUT.columns)
    scores = model.score(HELD_OUT.columns)
    assert scores.shape == (len(HELD_OUT),) and scores.min() >= 0 and scores.max() <= 1
    assert balanced_accuracy(scores) > 0.85
    assert agreement.differing_share <= 0.001
    assert model.score(take(HELD_OUT.columns, slice(7, 8)))[0] == pytest.approx(scores[7], abs=1e-5)
    assert export(train(name), HELD_OUT.columns)[0].graph == model.graph


@pytest.mark.parametrize("name", available())
def test_it_takes_pca_and_a_sample_and_says_so(name, capsys):
    detector = train(name, log=True, scale="minmax", pca=6, max_rows=1200)
    assert balanced_accuracy(export(detector, HELD_OUT.columns)[0].score(HELD_OUT.columns)) > 0.75
    assert detector.fitted.notes["rows_trained"] == 1200
    assert len(detector.fitted.notes["explained_variance"]) == 6
    assert "a sample of 1,200" in capsys.readouterr().err


def test_an_export_that_differs_from_its_source_is_refused():
    detector = train("boosted")
    drifted = replace(detector.fitted, score=lambda x: np.minimum(detector.fitted.score(x) + 0.01, 1))
    with pytest.raises(RunError, match="disagrees"):
        export(replace(detector, fitted=drifted), HELD_OUT.columns)


def test_unknown_detectors_and_settings_are_named():
    with pytest.raises(InputError, match=r"no detector called oracle. Choose from boosted"):
        train("oracle")
    with pytest.raises(InputError, match=r"detectors.forest.tres: no such setting"):
        train("forest", tres=3)
