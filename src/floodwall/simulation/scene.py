"""Putting ordinary conversations and floods together at one host, or its prefix."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from floodwall.records.addresses import address_bits
from floodwall.records.schema import Array
from floodwall.simulation.arrivals import markov_modulated, poisson
from floodwall.simulation.conversations import Conversations, random_hosts
from floodwall.sources.packets.packet import PACKET

HOST = address_bits("203.0.113.10")[1]
Script = Callable[[Conversations], None]


@dataclass
class Scene:
    """Where a scenario's conversations are put together."""

    rng: np.random.Generator
    seconds: float = 3.0
    host: int = HOST
    ordinary: list[Array] = field(default_factory=lambda: [np.empty(0, PACKET)])
    attack: list[Array] = field(default_factory=lambda: [np.empty(0, PACKET)])

    def log_uniform(self, low: float, high: float) -> float:
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def peers(self, count: int, pool: int | None) -> Array:
        return self.rng.choice(random_hosts(self.rng, pool), count) if pool else random_hosts(self.rng, count)

    def around(self, count: int, host_bits: int) -> Array:
        """Addresses in the host's prefix."""
        return np.uint64(self.host >> host_bits << host_bits) + self.rng.integers(0, 1 << host_bits, count, np.uint64)

    def visit(
        self,
        script: Script,
        rate: float,
        start: float = -1,
        pool: int | None = None,
        outward: bool = False,
        spread: bool = False,
        end: float | None = None,
    ) -> None:
        """Legitimate conversations with the host, from `pool` peers; or `outward`, begun by it."""
        starts = poisson(self.rng, rate, start, self.seconds if end is None else end)
        peers, inside = self.peers(len(starts), pool), self.around(len(starts), 8 * spread)
        talk = Conversations(self.rng, starts, *((inside, peers) if outward else (peers, inside)))
        talk.rtt = talk.spread(self.log_uniform(0.005, 0.15), 0.5)
        script(talk)
        self.ordinary.append(talk.packets())

    def flood(self, script: Script, rate: float, start: float, pool: int | None = None, spread: bool = False) -> None:
        starts = markov_modulated(self.rng, rate, start, self.seconds)
        talk = Conversations(self.rng, starts, self.peers(len(starts), pool), self.around(len(starts), 8 * spread))
        script(talk)
        self.attack.append(talk.packets())
