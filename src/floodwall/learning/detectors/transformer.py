"""The Transformer of Chehayeb et al., with one token a feature: attention over a single token does nothing."""

import torch
from torch import Tensor, nn

from floodwall.learning.detectors.shared.contract import Examples, Fitted
from floodwall.learning.detectors.shared.encoding import Encoding
from floodwall.learning.detectors.shared.nets import NetSettings, fit_net

WIDTH, HEADS = 32, 4

Settings = NetSettings


class Transformer(nn.Module):
    def __init__(self, encoding: Encoding, dropout: float) -> None:
        super().__init__()
        self.encoding, inputs = encoding, encoding.inputs
        self.slope = nn.Parameter(torch.randn(inputs, encoding.width, WIDTH) * 0.5 / encoding.width**0.5)
        self.offset = nn.Parameter(torch.randn(inputs, WIDTH) * 0.5)
        self.encoder = nn.TransformerEncoderLayer(WIDTH, HEADS, 2 * WIDTH, dropout=0, batch_first=True)
        self.head = nn.Sequential(
            nn.Flatten(), nn.Linear(inputs * WIDTH, 64), nn.ReLU(), nn.Dropout(dropout), nn.Linear(64, 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        tokens = (
            torch.bmm(self.encoding(x).transpose(0, 1), self.slope).transpose(0, 1) + self.offset
        )  # [rows, inputs, WIDTH]
        return self.head(self.encoder(tokens)).T  # [1, rows]


def fit(examples: Examples, settings: Settings, seed: int) -> Fitted:
    return fit_net(lambda encoding: Transformer(encoding, settings.dropout), examples, settings, seed)
