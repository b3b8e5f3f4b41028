"""Debiasing a generator: its rows' other columns should not give their sensitive ones away."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from floodwall.learning.debiasing import Adversary
from floodwall.workspace.params import DebiasParams


class Concealer:
    """Each generator makes one class, so its adversary is conditioned on the class already."""

    def __init__(self, names: Sequence[str], params: DebiasParams, device: torch.device) -> None:
        self._adversary = None
        if params.strength:
            self._hidden = [names.index(name) for name in params.attributes]
            self._seen = [at for at in range(len(names)) if at not in self._hidden]
            self._adversary = Adversary(len(self._seen), params, device)

    @property
    def parts(self) -> list[Any]:
        """What a checkpoint must hold."""
        return [self._adversary.net, self._adversary.optimiser] if self._adversary else []

    def penalty(self, fake: Tensor) -> Tensor:
        if not self._adversary:
            return fake.new_zeros(())
        return self._adversary.penalty(fake[:, self._seen], fake.new_zeros(len(fake)), fake[:, self._hidden])
