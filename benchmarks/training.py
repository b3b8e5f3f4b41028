"""The generator beside CTGAN."""

import time
import warnings
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import pandas as pd
import torch

from benchmarks.rig import Race, Rig
from floodwall.learning.synthesis.fidelity import correlation_error, fidelity
from floodwall.learning.synthesis.generate import synthesise
from floodwall.records.columns import signed_log
from floodwall.records.identities import repair
from floodwall.records.schema import Columns

T = TypeVar("T")

CTGAN_EPOCHS = 20  # of its default 300
DRAWN = 10_000


def _timed(work: Callable[[], T]) -> tuple[float, T]:
    torch.manual_seed(0)
    started, result = time.perf_counter(), work()
    return time.perf_counter() - started, result


def generator(rig: Rig) -> Iterator[Race]:
    """Ranks give the generator its columns' distributions for free, so it must match CTGAN's correlations too."""
    from ctgan import CTGAN

    attacks, held_out = rig.artifacts.split("train").attacks, rig.artifacts.split("validation").attacks

    def ctgan() -> Columns:
        with warnings.catch_warnings(action="ignore"):
            (model := CTGAN(epochs=rig.scaled(CTGAN_EPOCHS))).set_random_state(0)
            model.fit(pd.DataFrame({name: signed_log(values) for name, values in attacks.items()}))
            # It gets a log scale and Floodwall's repair. Without them, its fidelity is far lower.
            logs = {name: values.to_numpy() for name, values in model.sample(DRAWN).items()}
            return repair({name: np.sign(values) * np.expm1(np.abs(values)) for name, values in logs.items()})

    def quality(drawn: Columns) -> tuple[float, float]:
        return fidelity(held_out, drawn), correlation_error(held_out, drawn)

    theirs, drawn = _timed(ctgan)
    wanted = quality(drawn)
    for steps in 100 * 2 ** np.arange(8):
        recipe = rig.workspace.params.generate.model_copy(update={"steps": int(steps)})
        ours, drawn = _timed(lambda: synthesise(attacks, DRAWN, recipe, 0))  # noqa: B023 - called at once
        if reached := (got := quality(drawn))[0] >= wanted[0] and got[1] <= wanted[1]:
            break
    note = (
        f"CTGAN reaches fidelity {wanted[0]:.3f} and a correlation error of {wanted[1]:.3f}; "
        f"the generator, in {steps:,} steps, {got[0]:.3f} and {got[1]:.3f}."
    )
    yield Race(
        "Generator, to the peer's fidelity",
        "CTGAN",
        f"{ours:.1f} s",
        f"{theirs:.1f} s",
        reached * theirs / ours,
        5,
        note,
    )
