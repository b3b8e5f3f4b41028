"""The Transformer of Chehayeb et al., with one token a feature: attention over a single token does nothing."""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from floodwall.detectors.shared.attention import HEAD_WIDTH, LineAttention
from floodwall.detectors.shared.contract import Examples, Fitted
from floodwall.detectors.shared.nets import Dropout, NetSettings, fit_net

HEADS = 4
WIDTH = HEADS * HEAD_WIDTH

Settings = NetSettings


class Transformer(nn.Module):
    def __init__(self, inputs: int, dropout: float) -> None:
        super().__init__()
        self.slope, self.offset = (nn.Parameter(torch.randn(inputs, WIDTH) * 0.5) for _ in range(2))
        self.project, self.merge = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        nn.init.xavier_uniform_(self.project.weight)  # as torch's own attention starts
        for layer in (self.project, self.merge):
            nn.init.zeros_(layer.bias)
        self.register_buffer("scales", torch.tensor([HEAD_WIDTH**-0.5, 1, 1]).view(3, 1, 1, 1, 1), persistent=False)
        self.feed = nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH), nn.ReLU(inplace=True), nn.Linear(2 * WIDTH, WIDTH))
        self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.head = nn.Sequential(
            nn.Flatten(), nn.Linear(inputs * WIDTH, 64), nn.ReLU(inplace=True), Dropout(dropout), nn.Linear(64, 1)
        )

    def _attend(self, x: Tensor) -> Tensor:
        """Multi-head attention before its merge, from x [inputs, rows] to [inputs * rows, WIDTH]."""
        # Each token is a line in one number, and so are its query, key and value: project the line, not each row.
        lines = torch.stack([self.project.weight @ self.slope.T, self.project(self.offset).T], 2)
        lines = lines.view(3, HEADS, HEAD_WIDTH, -1, 2) * self.scales
        if self.training and x.is_cpu:
            return LineAttention.apply(lines.transpose(0, 1), x).view(WIDTH, -1).T
        slope, offset = lines.permute(4, 0, 1, 3, 2).unsqueeze(2)
        query, key, value = x.T[:, None, :, None] * slope + offset  # [rows, HEADS, inputs, HEAD_WIDTH]
        return scaled_dot_product_attention(query, key, value, scale=1).permute(2, 0, 1, 3).reshape(-1, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        ends = torch.stack([x.T, torch.ones_like(x.T)], 2)
        tokens = torch.bmm(ends, torch.stack([self.slope, self.offset + self.merge.bias], 1)).view(-1, WIDTH)
        tokens = self.first_norm(torch.addmm(tokens, self._attend(x.T), self.merge.weight.T))
        tokens = self.second_norm(self.feed(tokens).add_(tokens))  # [inputs * rows, WIDTH]
        return self.head(tokens.view(len(self.slope), -1, WIDTH).transpose(0, 1)).T


def fit(examples: Examples, settings: Settings, seed: int) -> Fitted:
    return fit_net(lambda inputs: Transformer(inputs, settings.dropout), examples, settings, seed)
