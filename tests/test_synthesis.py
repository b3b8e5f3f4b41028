import copy

import numpy as np
import pytest
import torch
from helpers import ROOT, labelled
from scipy.stats import ks_2samp

from floodwall.learning.synthesis import wgan
from floodwall.learning.synthesis.fidelity import correlation_error, fidelity
from floodwall.learning.synthesis.generate import synthesise
from floodwall.learning.training import Adam
from floodwall.records.identities import possible
from floodwall.support.statistics import ks_distance
from floodwall.workspace.folder import Workspace

DEFAULTS = Workspace(ROOT).params.generate


def test_the_closed_form_gradients_are_autograds():
    torch.manual_seed(0)
    critic = wgan.Critic(7).double()
    real, fake, mixed = torch.randn(3, 32, 7, dtype=torch.float64)
    at = mixed.clone().requires_grad_()
    (slope,) = torch.autograd.grad(critic(at).sum(), at, create_graph=True)
    loss = critic(fake).mean() - critic(real).mean() + 10 * ((slope.norm(dim=1) - 1) ** 2).mean()
    expected = torch.autograd.grad(loss, list(critic.parameters()))
    critic.set_gradients(real, fake, mixed, 10)
    for parameter, gradient in zip(critic.parameters(), expected, strict=True):
        torch.testing.assert_close(parameter.grad, gradient)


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


def test_our_adam_is_torchs():
    ours, x = torch.nn.Linear(5, 3), torch.randn(20, 5)
    theirs = copy.deepcopy(ours)
    steps, stock = Adam(ours, 0.01, beta1=0.5), torch.optim.Adam(theirs.parameters(), 0.01, betas=(0.5, 0.999))
    for _ in range(10):
        stock.zero_grad()
        for net, optimiser in ((ours, steps), (theirs, stock)):
            net(x).square().mean().backward()
            optimiser.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
