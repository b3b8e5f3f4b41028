"""The WGAN-GP of Chehayeb et al."""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from floodwall.params import GenerateParams
from floodwall.progress import track
from floodwall.synthesis.concealing import Concealer
from floodwall.training import Adam, batches

NOISE = 100
SLOPE = 0.2


def make_generator(width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(NOISE, 128), nn.ReLU(), nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, width), nn.Tanh()
    )


def _through(gradient: Tensor, activation: Tensor, out: Tensor) -> Tensor:
    """Multiply by LeakyReLU's slope at each activation. `out` may be either of the others."""
    return torch.ops.aten.leaky_relu_backward.grad_input(gradient, activation, SLOPE, True, grad_input=out)


class Critic(nn.Module):
    """Piecewise linear, so its gradients have a closed form, and need no second pass of autograd."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # The loss is a difference of scores, in which a last bias would cancel.
        self.first, self.second, self.last = nn.Linear(width, 256), nn.Linear(256, 128), nn.Linear(128, 1, bias=False)

    def forward(self, rows: Tensor) -> Tensor:
        return self.last(leaky_relu(self.second(leaky_relu(self.first(rows), SLOPE)), SLOPE))

    @torch.no_grad()
    def slopes(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Both layers' activations, and the score's slope at each layer's input to LeakyReLU."""
        h1 = leaky_relu(self.first(rows), SLOPE, inplace=True)  # [rows, 256]
        h2 = leaky_relu(self.second(h1), SLOPE, inplace=True)  # [rows, 128]
        d2 = _through(self.last.weight.expand_as(h2), h2, torch.empty_like(h2))
        d1 = d2 @ self.second.weight
        _through(d1, h1, d1)
        return h1, h2, d1, d2

    @torch.no_grad()
    def set_gradients(self, real: Tensor, fake: Tensor, mixed: Tensor, penalty: float) -> None:
        """Of mean D(fake) - mean D(real) + penalty * mean (|slope of D at mixed| - 1)^2."""
        n = len(real)
        rows = torch.cat([real, fake, mixed])  # [3n, width]
        h1, h2, d1, d2 = self.slopes(rows)

        # The penalty acts as one more input, pushed through the critic with its slopes held fixed.
        slope = d1[2 * n :] @ self.first.weight  # [n, width]
        norm = slope.norm(dim=1, keepdim=True).clamp_min(1e-12)
        push, push1, push2 = rows[2 * n :], h1[2 * n :], h2[2 * n :]
        torch.mul(slope, 2 * penalty * (norm - 1) / norm, out=push)
        _through(push @ self.first.weight.T, push1, push1)
        _through(push1 @ self.second.weight.T, push2, push2)

        for term in (d1, d2, h2):
            term[:n].neg_()
        self.first.weight.grad, self.first.bias.grad = d1.T @ rows / n, d1[: 2 * n].sum(0) / n
        self.second.weight.grad, self.second.bias.grad = d2.T @ h1 / n, d2[: 2 * n].sum(0) / n
        self.last.weight.grad = h2.sum(0, keepdim=True) / n


def fit(real: Tensor, params: GenerateParams, concealer: Concealer) -> nn.Module:
    """Fit a generator to rows [n, width] in -1..1."""
    (rows, width), batch, device = real.shape, params.batch, real.device
    generator, critic = make_generator(width).to(device), Critic(width).to(device)
    generator_steps, critic_steps = (Adam(net, params.learning_rate, beta1=0.5) for net in (generator, critic))
    order = batches(rows, batch, device)
    rounds = max(params.steps // params.critic_steps, 1)

    for _ in track(range(rounds), "Fitting the generator"):
        with torch.no_grad():
            fakes = generator(torch.randn(params.critic_steps, batch, NOISE, device=device))
        for fake in fakes:
            chosen = real[next(order)]
            mixed = torch.lerp(chosen, fake, torch.rand(batch, 1, device=device))
            critic.set_gradients(chosen, fake, mixed, params.gradient_penalty)
            critic_steps.step()

        fake = generator(torch.randn(batch, NOISE, device=device))
        slope = critic.slopes(fake)[2] @ critic.first.weight.detach()  # of the score, so this sum has its gradient
        (concealer.penalty(fake) - (fake * slope).sum() / batch).backward()
        generator_steps.step()
    return generator
