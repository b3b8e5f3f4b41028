"""Adversarial debiasing: an adversary learns to recover sensitive attributes, and a model is penalised when it can."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from floodwall.features.transforms import matrix, signed_log
from floodwall.params import DebiasParams
from floodwall.traffic.schema import Columns


class Adversary:
    """It sees the class too, so a model is not punished for what telling the classes apart reveals."""

    def __init__(self, seen: int, params: DebiasParams, device: torch.device) -> None:
        self.net = nn.Sequential(
            nn.Linear(seen + 1, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, len(params.attributes))
        ).to(device)
        self.optimiser = torch.optim.Adam(self.net.parameters(), 3e-3, fused=True)
        self._strength = params.strength

    def penalty(self, seen: Tensor, attack: Tensor, sensitive: Tensor) -> Tensor:
        """Take one step towards recovering `sensitive` from `seen`, then return the term for the model's loss."""
        # Standardised, or a model could hide the attributes by only shrinking its output.
        seen = (seen - seen.mean(0)) / (seen.std(0) + 1e-6)
        inputs, sensitive = torch.cat([seen, attack.unsqueeze(1)], 1), sensitive.detach()
        self.optimiser.zero_grad()
        mse_loss(self.net(inputs.detach()), sensitive).backward()
        self.optimiser.step()
        return -self._strength * mse_loss(self.net(inputs), sensitive)


def sensitive_targets(columns: Columns, attack: np.ndarray, params: DebiasParams) -> Tensor:
    """The attributes on a log scale, standardised within each class."""
    values = signed_log(matrix(columns, params.attributes))
    for rows in (attack, ~attack):
        values[rows] = (values[rows] - values[rows].mean(0)) / np.maximum(values[rows].std(0), 1e-3)
    return torch.from_numpy(values)
