"""The demo's records: simulated packets, through the real meter."""

import numpy as np
import polars as pl

from floodwall.records.addresses import address_bits
from floodwall.records.labels import BENIGN
from floodwall.records.schema import Array
from floodwall.simulation import floods, legitimate
from floodwall.simulation.arrivals import markov_modulated, poisson
from floodwall.simulation.conversations import Conversations, random_hosts
from floodwall.sources.packets.converting import records_of
from floodwall.sources.packets.meter import Meter

SECONDS = 60
SERVER = address_bits("203.0.113.10")[1]


def _records(packets: Array, label: str) -> list[pl.DataFrame]:
    return [
        records_of(entries).drop("handshake").with_columns(label=pl.lit(label), simulated=True)
        for entries in Meter().run([packets])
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
        talk = Conversations(rng, starts, random_hosts(rng, len(starts)), SERVER)
        script(talk)
        parts += _records(talk.packets(), label)
    return pl.concat(parts).sort("time", maintain_order=True)
