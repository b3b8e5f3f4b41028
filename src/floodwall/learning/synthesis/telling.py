"""How easily a classifier tells made-up records from real ones. The codec alone makes single columns fit."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from floodwall.learning.synthesis.codecs import RankCodec
from floodwall.learning.synthesis.copula import gaussian_copula, noise
from floodwall.records.columns import matrix, size, take
from floodwall.records.schema import Columns

ROWS = 4000  # of each side, at most


def area_under_curve(real: Columns, made: Columns, rng: np.random.Generator) -> float:
    """On the half of the rows that it did not train on: 0.5 if it cannot tell them apart, and 1 if it always can."""
    count = min(size(real), size(made), ROWS)
    x = np.concatenate([matrix(take(side, rng.permutation(size(side))[:count]), list(made)) for side in (real, made)])
    is_made = np.arange(len(x)) >= count
    model = HistGradientBoostingClassifier(max_iter=50, early_stopping=False, random_state=0).fit(x[::2], is_made[::2])
    return float(roc_auc_score(is_made[1::2], model.predict_proba(x[1::2])[:, 1]))


def beside_controls(train: Columns, held_out: Columns, generated: Columns, seed: int) -> dict[str, float]:
    """The plain samplers go through the same codec. Training rows show what a perfect generator would get."""
    rng, codec = np.random.default_rng(seed), RankCodec(train)
    copula, plain = (codec.decode(draw(codec.encode(train), ROWS, rng)) for draw in (gaussian_copula, noise))
    sides = {"the generator": generated, "a Gaussian copula": copula, "noise": plain, "real training rows": train}
    return {name: area_under_curve(held_out, rows, rng) for name, rows in sides.items()}
