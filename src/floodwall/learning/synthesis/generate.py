"""Synthetic records like the given ones."""

import hashlib
from pathlib import Path

import numpy as np
import polars as pl
import torch

from floodwall.learning import training
from floodwall.learning.synthesis import gan, wgan
from floodwall.learning.synthesis.codecs import RangeCodec, RankCodec
from floodwall.learning.synthesis.concealing import Concealer
from floodwall.learning.synthesis.copula import gaussian_copula
from floodwall.records.columns import columns_of, take
from floodwall.records.schema import Array, Columns
from floodwall.workspace.params import GenerateParams


@training.flushing_denormals()
@training.on_one_thread()
def _from_a_gan(
    encoded: Array, names: list[str], rows: int, params: GenerateParams, seed: int, checkpoints: Path | None
) -> Array:
    device = training.start(seed)
    targets, concealer = torch.from_numpy(encoded).to(device), Concealer(names, params.debias, device)
    if params.kind == "gan":
        # Named by all that went into it, so that no other run can resume from it.
        name = hashlib.sha256(encoded.tobytes() + f"{params}{seed}".encode()).hexdigest()[:16]
        generator = gan.fit(targets, params, concealer, seed, checkpoints and checkpoints / f"{name}.pt")
    else:
        generator = wgan.fit(targets, params, concealer)
    generator.eval()
    with torch.no_grad():
        noises = torch.randn(rows, wgan.NOISE, device=device).split(8192)
        return torch.cat([generator(noise) for noise in noises]).cpu().numpy()


def synthesise(real: Columns, rows: int, params: GenerateParams, seed: int, checkpoints: Path | None = None) -> Columns:
    """At most `rows` rows; fewer only if the generator cannot make so many distinct ones."""
    codec = RankCodec(real) if params.repair else RangeCodec(real)
    encoded, count = codec.encode(real), rows + rows // 4
    if params.kind == "copula":
        drawn = codec.decode(gaussian_copula(encoded, count, np.random.default_rng(seed)))
    else:
        drawn = codec.decode(_from_a_gan(encoded, list(real), count, params, seed, checkpoints))
    # Distinct, like the real records: repair maps many draws onto the simplest flows, which would then straddle splits.
    return (
        columns_of(pl.DataFrame(drawn).unique(keep="first", maintain_order=True).head(rows))
        if params.repair
        else take(drawn, slice(rows))
    )
