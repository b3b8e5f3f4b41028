"""The Gaussian mixtures of Cecchetto et al.: one for each class, or each family, joined by the Bayes rule."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import onnx
from pydantic import Field, PositiveFloat, PositiveInt
from scipy.special import logsumexp
from sklearn.mixture import GaussianMixture

from floodwall.learning.detectors.shared.contract import DetectorSettings, Examples, Fitted, Namer
from floodwall.learning.features.graphs import graph
from floodwall.records.labels import BENIGN
from floodwall.records.schema import Array

Sizes = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]

ATTACK = "attack"  # all attacks, or by family, those that have none
SOFTNESS = 20.0  # log odds that give a score of 0.75. The posterior itself rounds to 1 for most attacks


class Settings(DetectorSettings):
    max_rows: PositiveInt | None = 40_000
    # The numbers of components that BIC picks from.
    attack_sizes: Sizes = (1, 2, 4, 8, 16)
    benign_sizes: Sizes = (1, 2, 4, 8, 16)
    by_family: bool = False  # a mixture for each attack family, so that the model also names the attack
    ridge: PositiveFloat = 1e-4  # added to each variance


@dataclass(frozen=True)
class Group:
    name: str
    log_prior: float
    mixture: GaussianMixture
    bic: dict[int, float]


def _fit_group(name: str, x: Array, prior: float, sizes: Sequence[int], settings: Settings, seed: int) -> Group:
    x = np.repeat(x, 2 if len(x) == 1 else 1, axis=0).astype(np.float64)
    fitting = [size for size in sizes if size <= len(x) / 5] or [1]
    with warnings.catch_warnings(action="ignore"):  # about repeated rows, and about stopping at max_iter
        fits = {size: GaussianMixture(size, reg_covar=settings.ridge, random_state=seed).fit(x) for size in fitting}
    bic = {size: float(mixture.bic(x)) for size, mixture in fits.items()}
    return Group(name, float(np.log(prior)), fits[min(bic, key=bic.__getitem__)], bic)


def _graph(groups: Sequence[Group], ending: Sequence[str], constants: dict[str, Array]) -> onnx.ModelProto:
    """Each group's log joint density as the columns of `joint`, then `ending`."""
    steps, constants = ["wide = Cast<to=11>(x)"], constants | {"across": np.array([1]), "last": np.array([2])}
    for at, group in enumerate(groups):
        roots = group.mixture.precisions_cholesky_  # [components, inputs, inputs]
        count, inputs, _ = roots.shape
        log_det = np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
        constants |= {
            f"roots{at}": np.hstack(roots) / np.sqrt(2),
            f"centres{at}": np.einsum("ci,cij->cj", group.mixture.means_, roots).ravel() / np.sqrt(2),
            f"shape{at}": np.array([-1, count, inputs]),
            f"peaks{at}": group.log_prior + np.log(group.mixture.weights_) + log_det - inputs / 2 * np.log(2 * np.pi),
        }
        steps.append(
            f"a{at} = MatMul(wide, roots{at}) b{at} = Sub(a{at}, centres{at}) c{at} = Reshape(b{at}, shape{at}) "
            f"d{at} = ReduceSumSquare<keepdims=0>(c{at}, last) e{at} = Sub(peaks{at}, d{at}) "
            f"f{at} = ReduceLogSumExp(e{at}, across)"
        )
    joint = f"joint = Concat<axis=1>({', '.join(f'f{at}' for at in range(len(groups)))})"
    return graph([*steps, joint, *ending], constants)


def fit(examples: Examples, settings: Settings, seed: int) -> Fitted:
    families = examples.frame["family"].fill_null(ATTACK).to_numpy() if settings.by_family else ATTACK
    names = np.where(examples.attack, families, BENIGN)
    attack_names = sorted(set(names) - {BENIGN})
    benign, *attacks = (
        _fit_group(
            str(name),
            examples.x[names == name],
            examples.weight[names == name].sum() / examples.weight.sum(),
            settings.benign_sizes if name == BENIGN else settings.attack_sizes,
            settings,
            seed,
        )
        for name in (BENIGN, *attack_names)
    )

    def joint(groups: Sequence[Group], x: Array) -> Array:
        return np.column_stack(
            [group.log_prior + group.mixture.score_samples(x.astype(np.float64)) for group in groups]
        )

    def score(x: Array) -> Array:
        odds = logsumexp(joint(attacks, x), axis=1) - joint([benign], x)[:, 0]
        return 0.5 + 0.5 * odds / (SOFTNESS + np.abs(odds))  # above 0.5 just where the Bayes rule says attack

    def export() -> onnx.ModelProto:
        ending = [
            "good = Gather<axis=1>(joint, first) rest = Gather<axis=1>(joint, others)",
            "bad = ReduceLogSumExp<keepdims=0>(rest, across) odds = Sub(bad, good) scaled = Div(odds, softness)",
            "single = Cast<to=1>(scaled) signed = Softsign(single) halved = Mul(signed, half) y = Add(halved, half)",
        ]
        positions = {"first": np.array(0), "others": np.arange(1, len(attacks) + 1)}
        return _graph(
            [benign, *attacks], ending, positions | {"softness": np.array(SOFTNESS), "half": np.array(0.5, "f4")}
        )

    named = [group for group in attacks if group.name != ATTACK]
    naming = ["best = ArgMax<axis=1, keepdims=0>(joint) y = Cast<to=1>(best)"]
    notes = {
        "components": {group.name: group.mixture.n_components for group in (benign, *attacks)},
        "bic": {group.name: group.bic for group in (benign, *attacks)},
    }
    namer = Namer([group.name for group in named], lambda: _graph(named, naming, {})) if named else None
    return Fitted(score, export, notes, namer)
