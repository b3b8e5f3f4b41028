"""Generators that learn the attacker's changes, so that all that they make is within the realizable limits.

Trees have no gradient. So a short search finds changes that lower the score, and the generator learns their
distribution together with the records that they were made for. Each draw is then applied to the nearest real record.
"""

import numpy as np
import torch
from scipy.spatial import KDTree

from floodwall.learning import training
from floodwall.learning.datasets.labelled import Labelled
from floodwall.learning.evasion.realizable import apply, change_from
from floodwall.learning.evasion.search import Score, random_knobs, search, windows_of
from floodwall.learning.synthesis import wgan
from floodwall.learning.synthesis.codecs import RankCodec
from floodwall.learning.synthesis.concealing import Concealer
from floodwall.learning.synthesis.copula import gaussian_copula
from floodwall.records.columns import size, take
from floodwall.records.schema import Array, Columns
from floodwall.workspace.params import DebiasParams, GenerateParams

TRIES, KEPT_SHARE, STEPS = 60, 0.01, 1000
DESCRIBED_BY = ("duration", "fwd_packets", "bwd_packets", "fwd_len_mean", "fwd_window")


@training.on_one_thread()
def _from_the_gan(rows: Array, count: int, seed: int) -> Array:
    device = training.start(seed)
    concealer = Concealer([], DebiasParams(), device)
    generator = wgan.fit(torch.from_numpy(rows).to(device), GenerateParams(steps=STEPS), concealer)
    with torch.no_grad():
        return generator(torch.randn(count, wgan.NOISE, device=device)).cpu().numpy()


def learned_evasions(kind: str, score: Score, train: Labelled, count: int, seed: int) -> Columns:
    """`kind` is wgan or copula; or search, for the pipeline's own mining. Each spends the same number of queries."""
    rng = np.random.default_rng(seed)
    attacks = take(train.attacks, rng.integers(size(train.attacks), size=count))
    windows = windows_of(train.benign, rng)
    if kind == "search":
        return search(score, -np.inf, attacks, windows, TRIES, rng).records

    def changed(rows: Array, knobs: Array) -> Columns:
        return apply(change_from(knobs, picked := take(attacks, rows), windows), picked)

    described = {name: attacks[name] for name in DESCRIBED_BY}
    ranks = RankCodec(described).encode(described)
    rows, knobs = np.tile(np.arange(count), TRIES), random_knobs(count * TRIES, rng)
    best = np.argsort(score(changed(rows, knobs)), kind="stable")[: int(KEPT_SHARE * len(rows))]
    found = np.column_stack([ranks[rows[best]], 2 * knobs[:, best].T - 1]).astype(np.float32)
    drawn = (
        _from_the_gan(found, count, seed) if kind == "wgan" else gaussian_copula(found.clip(-0.99, 0.99), count, rng)
    )
    nearest = KDTree(ranks).query(drawn[:, : len(DESCRIBED_BY)])[1]
    # Neither reaches the ends of its range exactly, where many knobs lie.
    return changed(nearest, ((drawn[:, len(DESCRIBED_BY) :].T * 1.05 + 1) / 2).clip(0, 1))
