"""The paper's evasion: replace some of an attack's features with benign values."""

from collections.abc import Collection, Sequence

import numpy as np

from floodwall.records.columns import size
from floodwall.records.schema import Array, Columns

GATE_SIZES = (5, 9)  # Adv-5 and Adv-9 swap this many of the top features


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
