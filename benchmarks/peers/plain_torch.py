"""Paper A's three trainings as ordinary PyTorch: stock layers, autograd and Adam, on tensors already in memory."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

BATCH, NOISE, WIDTH = 256, 100, 32


def _batches(rows: int) -> Iterator[Tensor]:
    while True:
        yield from torch.randperm(rows)[: rows // BATCH * BATCH].view(-1, BATCH)


def wgan(real: Tensor, steps: int) -> nn.Module:
    width, order = real.shape[1], _batches(len(real))
    generator = nn.Sequential(
        nn.Linear(NOISE, 128), nn.ReLU(), nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, width), nn.Tanh()
    )
    critic = nn.Sequential(
        nn.Linear(width, 256), nn.LeakyReLU(0.2), nn.Linear(256, 128), nn.LeakyReLU(0.2), nn.Linear(128, 1)
    )
    making, judging = (torch.optim.Adam(net.parameters(), 2e-4, betas=(0.5, 0.999)) for net in (generator, critic))
    for step in range(1, steps + 1):
        with torch.no_grad():
            chosen, fake = real[next(order)], generator(torch.randn(BATCH, NOISE))
        mixed = torch.lerp(chosen, fake, torch.rand(BATCH, 1)).requires_grad_()
        (slope,) = torch.autograd.grad(critic(mixed).sum(), mixed, create_graph=True)
        judging.zero_grad()
        (critic(fake).mean() - critic(chosen).mean() + 10 * (slope.norm(dim=1) - 1).square().mean()).backward()
        judging.step()
        if step % 4 == 0:
            making.zero_grad()
            (-critic(generator(torch.randn(BATCH, NOISE))).mean()).backward()
            making.step()
    return generator


def member(inputs: int) -> nn.Module:
    return nn.Sequential(
        *(nn.Linear(inputs, 64), nn.ReLU(), nn.Dropout(0.3)),
        *(nn.Linear(64, 32), nn.ReLU(), nn.Dropout(0.3)),
        nn.Linear(32, 1),
    )


class Transformer(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.slope, self.offset = (nn.Parameter(torch.randn(inputs, WIDTH) * 0.5) for _ in range(2))
        self.block = nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, dropout=0, batch_first=True)
        self.head = nn.Sequential(
            nn.Flatten(), nn.Linear(inputs * WIDTH, 64), nn.ReLU(), nn.Dropout(0.3), nn.Linear(64, 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.block(x.unsqueeze(2) * self.slope + self.offset))


def fit(net: nn.Module, x: Tensor, attack: Tensor, steps: int) -> nn.Module:
    optimiser, order = torch.optim.Adam(net.parameters()), _batches(len(x))
    for _ in range(steps):
        rows = next(order)
        optimiser.zero_grad()
        binary_cross_entropy_with_logits(net(x[rows]).squeeze(1), attack[rows]).backward()
        optimiser.step()
    return net.eval()
