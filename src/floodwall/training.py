"""What every torch training loop here shares."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor


def start(seed: int) -> torch.device:
    """Seed torch, and pick a GPU where there is one."""
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)  # Adam's decaying moments otherwise slow a CPU several times
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def batches(rows: int, batch: int, device: torch.device) -> Iterator[Tensor]:
    """Endless full batches of row numbers, reshuffled each epoch."""
    while True:
        order = torch.cat([torch.randperm(rows, device=device) for _ in range(math.ceil(batch / rows))])
        yield from order[: len(order) // batch * batch].view(-1, batch)
