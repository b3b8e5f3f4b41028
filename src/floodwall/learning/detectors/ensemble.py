"""The deep ensemble of Chehayeb et al.: nets of 64, 32 and 1 units, averaged."""

from itertools import pairwise

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from floodwall.learning.detectors.shared.contract import Examples, Fitted
from floodwall.learning.detectors.shared.encoding import Encoding
from floodwall.learning.detectors.shared.nets import NetSettings, fit_net


class Settings(NetSettings):
    members: PositiveInt = 5
    widths: tuple[PositiveInt, ...] = (64, 32)


class Ensemble(nn.Module):
    """All members in one stack of matrices. They share batches, and differ in weights and dropout."""

    def __init__(self, encoding: Encoding, settings: Settings) -> None:
        super().__init__()
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for fan_in, fan_out in pairwise((encoding.inputs * encoding.width, *settings.widths, 1)):
            bound = fan_in**-0.5  # as nn.Linear starts
            self.weights.append(torch.empty(settings.members, fan_in, fan_out).uniform_(-bound, bound))
            self.biases.append(torch.empty(settings.members, 1, fan_out).uniform_(-bound, bound))
        self.encoding, self.dropout = encoding, nn.Dropout(settings.dropout)

    def forward(self, x: Tensor) -> Tensor:
        x = self.encoding(x).flatten(1).expand(len(self.weights[0]), -1, -1)  # [members, rows, inputs]
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = torch.baddbmm(bias, self.dropout(x.relu()) if depth else x, weight)
        return x.squeeze(2)


def fit(examples: Examples, settings: Settings, seed: int) -> Fitted:
    return fit_net(lambda encoding: Ensemble(encoding, settings), examples, settings, seed)
