"""The WGAN-GP of Chehayeb et al."""

import torch
from torch import Tensor, nn

from floodwall.learning.synthesis.concealing import Concealer
from floodwall.learning.training import batches
from floodwall.support.progress import track
from floodwall.workspace.params import GenerateParams

NOISE = 100
SLOPE = 0.2
BETAS = (0.5, 0.999)


def make_generator(width: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(NOISE, 128), nn.ReLU(), nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, width), nn.Tanh()
    )


def make_critic(width: int) -> nn.Module:
    """With no last bias: the loss is a difference of scores, in which it would cancel."""
    return nn.Sequential(
        nn.Linear(width, 256), nn.LeakyReLU(SLOPE), nn.Linear(256, 128), nn.LeakyReLU(SLOPE), nn.Linear(128, 1, False)
    )


def gradient_penalty(critic: nn.Module, real: Tensor, fake: Tensor) -> Tensor:
    """How far the critic's slope is from 1, at random points between real and generated rows."""
    between = torch.lerp(real, fake, torch.rand(len(real), 1, device=real.device)).requires_grad_()
    (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    return (slope.norm(dim=1) - 1).square().mean()


def fit(rows: Tensor, params: GenerateParams, concealer: Concealer) -> nn.Module:
    """Fit a generator to rows [n, width] in -1..1."""
    device, width = rows.device, rows.shape[1]
    generator, critic = make_generator(width).to(device), make_critic(width).to(device)
    generator_optimiser = torch.optim.Adam(generator.parameters(), params.learning_rate, BETAS, fused=True)
    critic_optimiser = torch.optim.Adam(critic.parameters(), params.learning_rate, BETAS, fused=True)
    order = batches(len(rows), params.batch, device)

    for _ in track(range(max(params.steps // params.critic_steps, 1)), "Fitting the generator"):
        with torch.no_grad():
            fakes = generator(torch.randn(params.critic_steps, params.batch, NOISE, device=device))
        for fake in fakes:
            real = rows[next(order)]
            distance = critic(real).mean() - critic(fake).mean()
            loss = params.gradient_penalty * gradient_penalty(critic, real, fake) - distance
            critic_optimiser.zero_grad()
            loss.backward()
            critic_optimiser.step()

        fake = generator(torch.randn(params.batch, NOISE, device=device))
        loss = concealer.penalty(fake) - critic(fake).mean()
        generator_optimiser.zero_grad()
        loss.backward(inputs=list(generator.parameters()))
        generator_optimiser.step()
    return generator
