"""The plain GAN of Sukumar et al., with checkpoints that a killed run resumes from."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from floodwall.learning.synthesis.concealing import Concealer
from floodwall.learning.synthesis.wgan import BETAS, NOISE, SLOPE
from floodwall.support.files import replacing
from floodwall.support.progress import say, track
from floodwall.workspace.params import GenerateParams

CHECKPOINT_STEPS = 500


def _nets(width: int) -> tuple[nn.Module, nn.Module]:
    widening = [
        layer
        for inputs, outputs in pairwise((NOISE, 128, 256, 512))
        for layer in (nn.Linear(inputs, outputs), nn.LeakyReLU(SLOPE), nn.BatchNorm1d(outputs))
    ]
    discriminator = nn.Sequential(
        nn.Linear(width, 512), nn.LeakyReLU(SLOPE), nn.Linear(512, 256), nn.LeakyReLU(SLOPE), nn.Linear(256, 1)
    )
    return nn.Sequential(*widening, nn.Linear(512, width), nn.Tanh()), discriminator


def fit(real: Tensor, params: GenerateParams, concealer: Concealer, seed: int, checkpoint: Path | None) -> nn.Module:
    """Fit a generator to rows [n, width] in -1..1. A resumed run ends just where an unbroken one would."""
    generator, discriminator = (net.to(real.device) for net in _nets(real.shape[1]))
    generator_optimiser, discriminator_optimiser = (
        torch.optim.Adam(net.parameters(), params.learning_rate, BETAS, fused=True)
        for net in (generator, discriminator)
    )
    parts: list[Any] = [generator, discriminator, generator_optimiser, discriminator_optimiser, *concealer.parts]
    done = 0
    if checkpoint and checkpoint.exists():
        done, states = torch.load(checkpoint, map_location=real.device, weights_only=True)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
        say(f"Resuming the generator from step {done:,}")

    for step in track(range(done, params.steps), "Fitting the generator"):
        if step % CHECKPOINT_STEPS == 0:
            if checkpoint and step > done:
                with replacing(checkpoint) as scratch:
                    torch.save((step, [part.state_dict() for part in parts]), scratch)
            torch.manual_seed(seed + step + 1)
        chosen = real[torch.randint(len(real), (params.batch,), device=real.device)]
        fake = generator(torch.randn(params.batch, NOISE, device=real.device))

        # softplus(-x) and softplus(x) are the cross-entropies of a logit x against real and fake.
        on_real, on_fake = discriminator(torch.cat([chosen, fake.detach()])).chunk(2)
        discriminator_optimiser.zero_grad()
        (softplus(-on_real).mean() + softplus(on_fake).mean()).backward()
        discriminator_optimiser.step()

        generator_optimiser.zero_grad()
        (softplus(-discriminator(fake)).mean() + concealer.penalty(fake)).backward(inputs=list(generator.parameters()))
        generator_optimiser.step()
    if checkpoint:
        checkpoint.unlink(missing_ok=True)
    return generator
