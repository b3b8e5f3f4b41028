"""How like real records generated ones are."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from floodwall.records.identities import possible
from floodwall.records.schema import Columns
from floodwall.support.statistics import ks_distance


def fidelity_by_column(real: Columns, generated: Columns) -> dict[str, float]:
    return {name: 1 - ks_distance(real[name], generated[name]) for name in generated}


def fidelity(real: Columns, generated: Columns) -> float:
    """Mean over columns of 1 - KS."""
    return float(np.mean(list(fidelity_by_column(real, generated).values())))


def correlation_error(real: Columns, generated: Columns) -> float:
    """Mean difference in rank correlation over pairs of columns, which single columns cannot show."""
    varying = [name for name in generated if np.ptp(real[name]) and np.ptp(generated[name])]
    if len(varying) < 2:
        return 0.0
    first, second = (
        np.corrcoef(pl.DataFrame(side).select(pl.col(varying).rank()).to_numpy().T) for side in (real, generated)
    )
    return float(np.abs(first - second)[np.triu_indices(len(varying), 1)].mean())


@dataclass(frozen=True)
class Fidelity:
    fidelity: float
    correlation_error: float
    possible_share: float  # of generated rows that satisfy every bound and identity
    by_column: dict[str, float]
    told_apart: dict[str, float] = field(default_factory=dict)  # for the generator and for each control

    @classmethod
    def of(cls, real: Columns, generated: Columns) -> Fidelity:
        return cls(
            fidelity(real, generated),
            correlation_error(real, generated),
            float(possible(generated).mean()),
            fidelity_by_column(real, generated),
        )
