"""What every torch training loop here shares."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


def start(seed: int) -> torch.device:
    """Seed torch, and pick a GPU where there is one."""
    torch.manual_seed(seed)
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def flushing_denormals() -> Iterator[None]:
    """Adam's decaying moments otherwise slow a CPU. It must be turned off again: SciPy's k-d tree crashes under it."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def batches(rows: int, batch: int, device: torch.device) -> Iterator[Tensor]:
    """Endless full batches of row numbers, reshuffled each epoch."""
    while True:
        order = torch.cat([torch.randperm(rows, device=device) for _ in range(math.ceil(batch / rows))])
        yield from order[: len(order) // batch * batch].view(-1, batch)


class Adam:
    """Torch's fused Adam, called directly: `torch.optim` takes a second to load, and longer a step than the update."""

    def __init__(self, net: nn.Module, rate: float, beta1: float = 0.9) -> None:
        self.rate, self._beta1, self._weights = rate, beta1, list(net.parameters())
        self._moments = [[torch.zeros_like(weights) for weights in self._weights] for _ in range(2)]
        self._steps = self._weights[0].new_zeros(())

    @torch.no_grad()
    def step(self) -> None:
        """Follow the gradients, and clear them."""
        gradients, steps = [weights.grad for weights in self._weights], [self._steps.add_(1)] * len(self._weights)
        torch._fused_adam_(
            self._weights, gradients, *self._moments, [], steps,
            lr=self.rate, beta1=self._beta1, beta2=0.999, eps=1e-8, weight_decay=0, amsgrad=False, maximize=False,
        )  # fmt: skip
        for weights in self._weights:
            weights.grad = None
