import numpy as np
import pytest
import torch
from helpers import ROOT, labelled
from scipy.stats import ks_2samp

from floodwall.learning.synthesis import wgan
from floodwall.learning.synthesis.fidelity import correlation_error, fidelity
from floodwall.learning.synthesis.generate import synthesise
from floodwall.learning.synthesis.telling import beside_controls
from floodwall.records.identities import possible
from floodwall.support.statistics import ks_distance
from floodwall.workspace.folder import Workspace

DEFAULTS = Workspace(ROOT).params.generate


def test_the_gradient_penalty_is_the_squared_distance_of_the_slope_from_one():
    critic = torch.nn.Linear(2, 1)
    critic.weight.data = torch.tensor([[3.0, 4.0]])
    penalty = wgan.gradient_penalty(critic, *torch.randn(2, 32, 2))
    penalty.backward()
    assert penalty.item() == pytest.approx((5 - 1) ** 2)
    assert critic.weight.grad[0].tolist() == pytest.approx([2 * 4 * 3 / 5, 2 * 4 * 4 / 5])


def test_generated_rows_are_possible_and_training_teaches_what_goes_together():
    train, held_out = labelled().attacks, labelled(seed=2).attacks
    untrained, trained = (
        synthesise(train, 2000, DEFAULTS.model_copy(update={"steps": steps}), 0) for steps in (1, 2000)
    )
    assert possible(trained).all()
    assert fidelity(held_out, trained) > 0.9
    assert correlation_error(held_out, trained) < correlation_error(held_out, untrained) * 0.7


def test_the_plain_recipe_makes_impossible_rows():
    plain = synthesise(labelled().attacks, 500, DEFAULTS.model_copy(update={"steps": 40, "repair": False}), 0)
    assert possible(plain).mean() < 0.9


def test_ks_distance_is_scipys():
    first, second = np.random.default_rng(0).integers(0, [[9], [12]], (2, 300))
    assert ks_distance(first, second[:200]) == pytest.approx(ks_2samp(first, second[:200]).statistic)


def test_training_leaves_the_processors_arithmetic_as_it_was():
    synthesise(labelled().attacks, 50, DEFAULTS.model_copy(update={"steps": 4}), 0)
    assert np.float32(1e-38) / np.float32(100) > 0


def test_the_generator_has_no_second_thread_to_wait_for(monkeypatch):
    before, seen, penalty = torch.get_num_threads(), set(), wgan.gradient_penalty
    monkeypatch.setattr(wgan, "gradient_penalty", lambda *given: seen.add(torch.get_num_threads()) or penalty(*given))
    torch.set_num_threads(2)
    synthesise(labelled().attacks, 50, DEFAULTS.model_copy(update={"steps": 4}), 0)
    assert (seen, torch.get_num_threads()) == ({1}, 2)
    torch.set_num_threads(before)


def test_a_classifier_tells_noise_from_real_rows_and_cannot_tell_other_real_rows():
    train, held_out = (labelled(attacks=2000, seed=seed).attacks for seed in (1, 2))
    areas = beside_controls(train, held_out, train, 0)
    assert areas["real training rows"] < 0.6 < areas["a Gaussian copula"] <= areas["noise"] > 0.9
