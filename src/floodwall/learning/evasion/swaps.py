"""The paper's evasion: replace some of an attack's features with benign values."""

from collections.abc import Collection, Sequence

import numpy as np

from floodwall.records.columns import size
from floodwall.records.schema import CONTEXT, Array, Columns

GATE_SIZES = (5, 9)  # Adv-5 and Adv-9 swap this many of the top features

# The rest of a context says that there is a flood at all. With ordinary values there, a record would be ordinary.
_SENDERS_CHOICE = ("context_size", "context_sizes", "context_senders", "context_flows", "context_prefix_hosts")


def swappable(features: Sequence[str]) -> list[str]:
    return [name for name in features if name not in CONTEXT or name in _SENDERS_CHOICE]


def swap(
    attacks: Columns,
    benign: Columns,
    features: Sequence[str],
    rng: np.random.Generator,
    mask: Array | None = None,
    one_donor: bool = False,
) -> Columns:
    """Swap `features`, or those that `mask` [rows, features] picks, each from its own benign row or all from one."""
    swapped = dict(attacks)
    donors = rng.integers(size(benign), size=size(attacks))
    for at, name in enumerate(features):
        if not one_donor:
            donors = rng.integers(size(benign), size=size(attacks))
        values = benign[name][donors]
        swapped[name] = values if mask is None else np.where(mask[:, at], values, attacks[name])
    return swapped


def random_masks(rows: int, features: Sequence[str], k: int, rng: np.random.Generator) -> Array:
    return rng.random((rows, len(features))).argsort(axis=1).argsort(axis=1) < k


def is_mask(masks: Array, features: Sequence[str], swapped: Collection[str]) -> Array:
    return np.asarray((masks == [name in swapped for name in features]).all(axis=1))
