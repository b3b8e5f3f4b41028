"""Who is watched: hosts, prefixes, and the operator's lists."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from floodwall.traffic.networks import Networks
from floodwall.traffic.packets import V4, address_text, is_v4
from floodwall.traffic.schema import Array


class Target(NamedTuple):
    hi: int
    lo: int
    is_prefix: bool  # a /24 or a /64

    @property
    def _v4(self) -> bool:
        return self.hi == 0 and self.lo >> 32 == V4 >> 32

    @property
    def prefix(self) -> "Target":
        return Target(self.hi, self.lo >> 8 << 8 if self._v4 else 0, True)

    def __str__(self) -> str:
        return address_text(self.hi, self.lo) + ("/24" if self._v4 else "/64") * self.is_prefix

    def covers(self, flows: Array) -> Array:
        lo = prefix_lo(flows["dst_hi"], flows["dst_lo"]) if self.is_prefix else flows["dst_lo"]
        return (flows["dst_hi"] == self.hi) & (lo == self.lo)


def prefix_lo(hi: Array, lo: Array) -> Array:
    return np.where(is_v4(hi, lo), lo >> np.uint64(8) << np.uint64(8), np.uint64(0))


@dataclass(frozen=True)
class Lists:
    own: Networks  # if any are given, only these are watched
    never_drop: Networks
    known_bad: Networks


NO_LISTS = Lists(Networks(), Networks(), Networks())
