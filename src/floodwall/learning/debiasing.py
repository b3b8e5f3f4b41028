"""Adversarial debiasing: an adversary learns to recover sensitive attributes, and a model is penalised when it can."""

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from floodwall.workspace.params import DebiasParams

STEPS = 3  # of the adversary, for each of the model's


def _within_class(values: Tensor, attack: Tensor) -> Tensor:
    """Standardise each class apart."""
    member = torch.stack([attack, 1 - attack], 1)  # [rows, 2]
    average = member.T / member.sum(0).clamp_min(1).unsqueeze(1)
    centred = values - member @ (average @ values)
    return centred / (member @ (average @ centred**2) + 1e-8).sqrt()


class Adversary:
    """It works within each class, so a model is not punished for what telling the classes apart reveals."""

    def __init__(self, seen: int, params: DebiasParams, device: torch.device) -> None:
        self.net = nn.Sequential(
            nn.Linear(seen + 1, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, len(params.attributes))
        ).to(device)
        self.optimiser = torch.optim.Adam(self.net.parameters(), 5e-3, fused=True)
        self._strength = params.strength

    def penalty(self, seen: Tensor, attack: Tensor, sensitive: Tensor) -> Tensor:
        """Learn to recover `sensitive` from `seen`, then return the term for the model's loss."""
        # Standardised, or a model could hide the attributes by only shrinking its output.
        inputs = torch.cat([_within_class(seen, attack), attack.unsqueeze(1)], 1)
        sensitive = _within_class(sensitive.detach(), attack)
        for _ in range(STEPS):
            self.optimiser.zero_grad()
            mse_loss(self.net(inputs.detach()), sensitive).backward()
            self.optimiser.step()
        # Squared correlation, not the adversary's error: a model raises that by misleading it, and still leaks.
        agreement = _within_class(self.net(inputs), attack) * sensitive
        by_class = [(agreement * rows.unsqueeze(1)).sum(0) / rows.sum().clamp_min(1) for rows in (attack, 1 - attack)]
        return self._strength * torch.stack(by_class).square().mean()
