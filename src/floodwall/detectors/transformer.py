"""The Transformer of Chehayeb et al., with one token a feature: attention over a single token does nothing."""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from floodwall.detectors.shared.contract import Examples, Fitted
from floodwall.detectors.shared.nets import Dropout, NetSettings, fit_net

WIDTH, HEADS = 32, 4

Settings = NetSettings


class Transformer(nn.Module):
    def __init__(self, inputs: int, dropout: float) -> None:
        super().__init__()
        self.slope, self.offset = (nn.Parameter(torch.randn(inputs, WIDTH) * 0.5) for _ in range(2))
        self.project, self.merge = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.feed = nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH), nn.ReLU(), nn.Linear(2 * WIDTH, WIDTH))
        self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.head = nn.Sequential(
            nn.Flatten(), nn.Linear(inputs * WIDTH, 64), nn.ReLU(), Dropout(dropout), nn.Linear(64, 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        count = len(self.slope)
        tokens = x.unsqueeze(2) * self.slope + self.offset  # [rows, inputs, WIDTH]
        query, key, value = self.project(tokens).view(-1, count, 3, HEADS, WIDTH // HEADS).permute(2, 0, 3, 1, 4)
        attended = scaled_dot_product_attention(query, key, value).transpose(1, 2).reshape(-1, count, WIDTH)
        tokens = self.first_norm(tokens + self.merge(attended))
        return self.head(self.second_norm(tokens + self.feed(tokens))).T


def fit(examples: Examples, settings: Settings, seed: int) -> Fitted:
    return fit_net(lambda inputs: Transformer(inputs, settings.dropout), examples, settings, seed)
