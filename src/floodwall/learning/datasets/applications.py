"""Records of simulated ordinary applications: some to train on, and others to gate on."""

from collections.abc import Sequence

import numpy as np

from floodwall.learning.datasets.labelled import Labelled
from floodwall.records.columns import join, take
from floodwall.records.schema import CORE, Columns
from floodwall.runtime.manifest import SIMULATED_SOURCE
from floodwall.simulation.applications import KEPT_OUT, TRAINED_ON, Family, applications
from floodwall.sources.packets.converting import core_of
from floodwall.sources.packets.meter import Meter

GATED = 420  # applications
LONGEST_PADDING = 40


def _records(families: Sequence[Family], count: int, seed: Sequence[int]) -> Columns:
    packets = applications(families, count, np.random.default_rng(seed))
    return join([core_of(entries) for entries in Meter(len(packets)).run([packets])])


def can_go_with(rows: Labelled) -> bool:
    """They are simulated as the meter's core. A model of simulated attacks only stands in, and they would weaken it."""
    return set(rows.columns) == set(CORE) and (rows.frame.filter("attack")["source"] != SIMULATED_SOURCE).any()


def for_training(count: int, seed: int) -> Columns | None:
    if not count:
        return None
    rows = _records(TRAINED_ON, count, [seed, 0])
    # A few nearly empty TCP packets that get no data back are just what an attacker can make of a SYN flood.
    is_mute = (rows["fwd_window"] >= 0) & (rows["bwd_bytes"] == 0) & (rows["fwd_len_max"] <= LONGEST_PADDING)
    is_mute &= rows["fwd_packets"] + rows["bwd_packets"] > 1
    # So is unanswered UDP of a UDP flood. On both, only the data's own labels have a say.
    return take(rows, ~is_mute & ((rows["fwd_window"] >= 0) | (rows["bwd_packets"] > 0)))


def unseen(seed: int) -> Columns:
    """Other applications of the same families, and some of families that are never trained on."""
    return _records([*TRAINED_ON, *KEPT_OUT], GATED, [seed, 1])
