"""The hardened training set: real rows, plus evasive ones made from the training split alone."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from floodwall.learning.datasets.labelled import Labelled
from floodwall.learning.evasion.realizable import apply, change_from
from floodwall.learning.evasion.search import Score, random_knobs, search, windows_of
from floodwall.learning.evasion.swaps import GATE_SIZES, is_mask, random_masks, swap
from floodwall.records.columns import join, size, take
from floodwall.records.schema import Columns
from floodwall.support.progress import track
from floodwall.workspace.params import HybridParams


def _swapped(
    attacks: Columns, train: Labelled, features: Sequence[str], k: int, one_donor: bool, rng: np.random.Generator
) -> Columns:
    masks = random_masks(size(attacks), features, k, rng)
    # Swapping everything would only relabel benign rows, and the gates' masks must stay unseen.
    allowed = masks.sum(axis=1) < len(features)
    for top in GATE_SIZES:
        allowed &= ~is_mask(masks, features, features[:top])
    return swap(take(attacks, allowed), train.benign, features, rng, masks[allowed], one_donor)


def harden(
    train: Labelled,
    generated: Columns,
    features: Sequence[str],
    params: HybridParams,
    quick_fit: Callable[[pl.DataFrame], Score],
    seed: int,
    ordinary: Columns | None = None,
) -> pl.DataFrame:
    """The training split and its evasive rows, each with an `origin` and a `weight`. `features` come best first.

    `ordinary` are more benign rows, which are trained on but give no values to swaps.
    """
    rng = np.random.default_rng(seed)
    base = min(size(train.attacks), params.max_base_rows)
    chances = train.weight[train.attack] / train.weight[train.attack].sum()
    windows = windows_of(train.benign, rng)

    def real(share: float) -> Columns:
        return take(train.attacks, rng.choice(len(chances), round(share * base), p=chances))

    def synthetic(share: float) -> Columns:
        return take(generated, rng.integers(size(generated), size=round(share * base)))

    def rows(columns: Columns, origin: str) -> pl.DataFrame:
        return pl.DataFrame(columns).with_columns(
            attack=True, origin=pl.lit(origin), weight=pl.lit(params.added_weight)
        )

    def swaps() -> Columns:
        parts = []
        for k in params.swap_sizes:
            for one_donor, share in ((False, 1 - params.one_donor_share), (True, params.one_donor_share)):
                share *= params.swapped / len(params.swap_sizes)
                mixed = join([real(share * (1 - params.generated_share)), synthetic(share * params.generated_share)])
                parts.append(_swapped(mixed, train, features, k, one_donor, rng))
        return join(parts)

    def hardest(candidates: Columns, score: Score) -> Columns:
        return take(candidates, np.argsort(score(candidates), kind="stable")[: round(params.mined * base / 2)])

    changed = real(params.changed)
    changed = apply(change_from(random_knobs(size(changed), rng), changed, windows), changed)
    weight = train.weight * np.where(train.attack, params.attack_weight, 1)
    added = [rows(swaps(), "swapped"), rows(changed, "changed")]
    if ordinary:
        added.append(rows(ordinary, "generated").with_columns(attack=False, weight=pl.lit(params.application_weight)))

    def so_far() -> pl.DataFrame:
        origin = pl.when(pl.col("source") == "generated").then(pl.lit("generated")).otherwise(pl.lit("real"))
        return pl.concat([train.frame.with_columns(origin=origin, weight=weight), *added], how="diagonal")

    for _ in track(range(params.mining_rounds), "Mining evasions", "round"):
        score = quick_fit(so_far())
        mined = search(score, -np.inf, real(params.mined), windows, params.mining_queries, rng).records
        added += [rows(mined, "mined"), rows(hardest(swaps(), score), "swapped")]
        # The other side of the line gets its say too: benign rows that the evasions crowd out weigh more.
        weight *= 1 + score(train.columns) * ~train.attack
    # A flood repeats a few records endlessly. Merged into one row each, they would be lost among the rest.
    return so_far().with_columns(
        pl.col("weight") * pl.when("attack").then((pl.col("count") / 2).clip(1, 200)).fill_null(1)
    )
