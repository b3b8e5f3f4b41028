"""Synthetic records like the given ones."""

import torch

from floodwall import training
from floodwall.params import GenerateParams
from floodwall.synthesis import wgan
from floodwall.synthesis.codecs import RangeCodec, RankCodec
from floodwall.traffic.schema import Columns


def synthesise(real: Columns, rows: int, params: GenerateParams, seed: int) -> Columns:
    codec = RankCodec(real) if params.repair else RangeCodec(real)
    device = training.start(seed)
    encoded = torch.from_numpy(codec.encode(real)).to(device)
    generator = wgan.fit(encoded, params).eval()
    with torch.no_grad():
        drawn = torch.cat([generator(noise) for noise in torch.randn(rows, wgan.NOISE, device=device).split(8192)])
    return codec.decode(drawn.cpu().numpy())
