"""Piecewise-linear encoding (Gorishniy et al., 2022), which lets a net draw the sharp lines that trees do."""

import numpy as np
import torch
from torch import Tensor, nn

from floodwall.records.schema import Array


class Encoding(nn.Module):
    """From [rows, inputs] to [rows, inputs, bins]: how far each value has got through each of its quantile bins.

    With no bins, each value stands for itself, as in the paper's nets.
    """

    def __init__(self, x: Array, bins: int) -> None:
        super().__init__()
        self.inputs, self.bins, self.width = x.shape[1], bins, max(bins, 1)
        low, slope = torch.zeros(2, self.inputs, self.width)
        for at, values in enumerate(x.T if bins else ()):
            distinct, counts = np.unique(values, return_counts=True)
            mass = np.minimum(counts, len(values) / bins).cumsum()  # so that one common value takes only one edge
            edges = np.unique(distinct[np.searchsorted(mass, np.linspace(0, mass[-1], bins + 1))])
            low[at, : len(edges) - 1] = torch.tensor(edges[:-1])
            slope[at, : len(edges) - 1] = torch.tensor(1 / np.maximum(np.diff(edges), 1e-3))
        self.register_buffer("low", low)
        self.register_buffer("slope", slope)

    def forward(self, x: Tensor) -> Tensor:
        x = x.unsqueeze(2)
        return ((x - self.low) * self.slope).clamp(0, 1) - 0.5 * (self.slope > 0) if self.bins else x
