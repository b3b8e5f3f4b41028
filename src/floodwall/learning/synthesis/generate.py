"""Synthetic records like the given ones."""

import hashlib
from pathlib import Path

import polars as pl
import torch

from floodwall.learning import training
from floodwall.learning.synthesis import gan, wgan
from floodwall.learning.synthesis.codecs import RangeCodec, RankCodec
from floodwall.learning.synthesis.concealing import Concealer
from floodwall.records.columns import columns_of, take
from floodwall.records.schema import Columns
from floodwall.workspace.params import GenerateParams


@training.flushing_denormals()
@training.on_one_thread()
def synthesise(real: Columns, rows: int, params: GenerateParams, seed: int, checkpoints: Path | None = None) -> Columns:
    """At most `rows` rows; fewer only if the generator cannot make so many distinct ones."""
    codec = RankCodec(real) if params.repair else RangeCodec(real)
    device, encoded = training.start(seed), codec.encode(real)
    targets, concealer = torch.from_numpy(encoded).to(device), Concealer(list(real), params.debias, device)
    if params.kind == "gan":
        # Named by all that went into it, so that no other run can resume from it.
        name = hashlib.sha256(encoded.tobytes() + f"{params}{seed}".encode()).hexdigest()[:16]
        generator = gan.fit(targets, params, concealer, seed, checkpoints and checkpoints / f"{name}.pt")
    else:
        generator = wgan.fit(targets, params, concealer)
    generator.eval()
    with torch.no_grad():
        noises = torch.randn(rows + rows // 4, wgan.NOISE, device=device).split(8192)
        drawn = codec.decode(torch.cat([generator(noise) for noise in noises]).cpu().numpy())
    # Distinct, like the real records: repair maps many draws onto the simplest flows, which would then straddle splits.
    return (
        columns_of(pl.DataFrame(drawn).unique(keep="first", maintain_order=True).head(rows))
        if params.repair
        else take(drawn, slice(rows))
    )
