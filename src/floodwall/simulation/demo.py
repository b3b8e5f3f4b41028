"""The demo's records: simulated packets, through the real meter."""

import numpy as np
import polars as pl

from floodwall.simulation import floods, legitimate
from floodwall.simulation.arrivals import markov_modulated, poisson
from floodwall.simulation.talk import Talk, random_hosts
from floodwall.traffic.flows import context_of, core_of
from floodwall.traffic.labels import BENIGN
from floodwall.traffic.meter import Meter
from floodwall.traffic.packets import address_bits
from floodwall.traffic.schema import Array

SECONDS = 60
SERVER = address_bits("203.0.113.10")[1]


def _records(packets: Array, label: str) -> list[pl.DataFrame]:
    return [
        context_of(flows).hstack(pl.DataFrame(core_of(flows))).with_columns(label=pl.lit(label), simulated=True)
        for flows in Meter().run([packets])
    ]


def demo_records(conversations: int, attacks: int, seed: int) -> pl.DataFrame:
    """A minute at one server, with about this many ordinary and attacking conversations."""
    rng = np.random.default_rng(seed)
    scripts = [(BENIGN, kind, poisson, conversations * share) for kind, share in legitimate.MIX.items()]
    scripts += [
        (name, kind, markov_modulated, attacks / len(floods.FAMILIES)) for name, kind in floods.FAMILIES.items()
    ]
    parts = []
    for label, script, arrivals, count in scripts:
        starts = arrivals(rng, count / SECONDS, 0, SECONDS)
        talk = Talk(rng, starts, random_hosts(rng, len(starts)), SERVER)
        script(talk)
        parts += _records(talk.packets(), label)
    return pl.concat(parts).sort("time", maintain_order=True)
