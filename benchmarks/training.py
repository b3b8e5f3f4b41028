"""Paper A's training beside plain PyTorch, and the generator beside CTGAN."""

import math
import time
import warnings
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import pandas as pd
import torch

from benchmarks.forest import paper_hybrid
from benchmarks.peers import plain_torch
from benchmarks.rig import Race, Rig
from experiments.as_published import rates
from floodwall.detectors.shared import contract
from floodwall.features.prepare import PrepareSettings, fit_preparation
from floodwall.features.transforms import matrix, signed_log
from floodwall.synthesis.codecs import RangeCodec
from floodwall.synthesis.fidelity import correlation_error, fidelity
from floodwall.synthesis.generate import synthesise
from floodwall.traffic.dataset import size
from floodwall.traffic.identities import repair
from floodwall.traffic.schema import Array, Columns

T = TypeVar("T")

GAN_EPOCHS, NET_EPOCHS = 100, 20  # the paper's
CTGAN_EPOCHS = 20  # of its default 300
DRAWN = 10_000


def _timed(work: Callable[[], T]) -> tuple[float, T]:
    torch.manual_seed(0)
    started, result = time.perf_counter(), work()
    return time.perf_counter() - started, result


def paper_training(rig: Rig) -> Iterator[Race]:
    train, held_out = rig.artifacts.split("train"), rig.artifacts.split("validation")
    features = rig.artifacts.facts("selected")["features"][:20]
    attacks, hybrid = {name: train.attacks[name] for name in features}, paper_hybrid(rig)
    rows = hybrid.frame.with_columns(weight=1.0)
    critic_steps = 4 * rig.scaled(GAN_EPOCHS / 4 * math.ceil(size(attacks) / 256))
    steps = rig.scaled(NET_EPOCHS * math.ceil(len(hybrid) / 256))
    recipe = rig.workspace.params.generate.model_copy(update={"repair": False, "steps": critic_steps})
    settings = {"settle": False, "max_steps": steps}

    def plain_gan() -> Columns:
        codec = RangeCodec(attacks)
        generator = plain_torch.wgan(torch.from_numpy(codec.encode(attacks)), critic_steps)
        return codec.decode(generator(torch.randn(DRAWN, plain_torch.NOISE)).detach().numpy())

    def plain_nets(make: Callable[[int], torch.nn.Module], members: int) -> Callable[[Columns], Array]:
        prepare = fit_preparation(raw := matrix(hybrid.columns, features), PrepareSettings())
        x, attack = torch.from_numpy(prepare(raw)), torch.tensor(hybrid.attack, dtype=torch.float32)
        nets = [plain_torch.fit(make(len(features)), x, attack, steps) for _ in range(members)]

        @torch.no_grad()
        def score(columns: Columns) -> Array:
            asked = torch.from_numpy(prepare(matrix(columns, features)))
            return torch.stack([net(asked).sigmoid()[:, 0] for net in nets]).mean(0).numpy()

        return score

    def accuracy(work: Callable[[], Callable[[Columns], Array]]) -> tuple[float, float]:
        seconds, score = _timed(work)
        return seconds, rates(score(held_out.columns) > 0.5, held_out)["balanced"]

    def likeness(work: Callable[[], Columns]) -> tuple[float, float]:
        seconds, drawn = _timed(work)
        return seconds, fidelity(held_out.attacks, drawn)

    plain_torch.fit(plain_torch.member(1), torch.zeros(256, 1), torch.zeros(256), 1)  # so neither pays for loading
    ours, theirs = np.array(
        [
            (likeness(lambda: synthesise(attacks, DRAWN, recipe, 0)), likeness(plain_gan)),
            (
                accuracy(lambda: contract.train("ensemble", settings, rows, features, 0).score),
                accuracy(lambda: plain_nets(plain_torch.member, 5)),
            ),
            (
                accuracy(lambda: contract.train("transformer", settings, rows, features, 0).score),
                accuracy(lambda: plain_nets(plain_torch.Transformer, 1)),
            ),
        ]
    ).transpose(1, 2, 0)  # each is [seconds or quality, model]
    rig.require(bool((ours[1] >= theirs[1] - [0.03, 0.005, 0.005]).all()), "the quality of plain PyTorch")
    parts = zip(
        ("GAN", "Ensemble", "Transformer"), ("fidelity", *["balanced accuracy"] * 2), ours.T, theirs.T, strict=True
    )
    note = " ".join(
        f"{name}: {mine[0]:.1f} s to {measure} {mine[1]:.3f}, against {other[0]:.1f} s to {other[1]:.3f}."
        for name, measure, mine, other in parts
    )
    mine, other = ours[0].sum(), theirs[0].sum()
    yield Race("Paper A's training", "Plain PyTorch", f"{mine:.1f} s", f"{other:.1f} s", other / mine, 2, note)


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
