"""What every torch training loop here shares."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor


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


@contextmanager
def on_one_thread() -> Iterator[None]:
    """Small layers gain little from more, and on shared cores their threads mostly wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def batches(rows: int, batch: int, device: torch.device) -> Iterator[Tensor]:
    """Endless full batches of row numbers, reshuffled each epoch."""
    while True:
        order = torch.cat([torch.randperm(rows, device=device) for _ in range(math.ceil(batch / rows))])
        yield from order[: len(order) // batch * batch].view(-1, batch)
