"""The training loop and export that the neural detectors share."""

import io
import math
import warnings
from collections.abc import Callable
from typing import Annotated

import onnx
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from floodwall.learning import training
from floodwall.learning.debiasing import Adversary
from floodwall.learning.detectors.shared.contract import DetectorSettings, Examples, Fitted
from floodwall.learning.detectors.shared.encoding import Encoding
from floodwall.learning.features.graphs import OPSETS
from floodwall.records.columns import columns_of, matrix, signed_log
from floodwall.records.schema import Array
from floodwall.support.progress import track
from floodwall.support.settings import Share
from floodwall.workspace.params import DebiasParams


class NetSettings(DetectorSettings):
    epochs: PositiveInt = 20
    max_steps: PositiveInt | None = None
    batch: PositiveInt = 256
    learning_rate: PositiveFloat = 0.001
    settle: bool = True  # slow down over the last third, which a short run needs and the paper does not do
    dropout: Share = 0.1
    debias: DebiasParams = DebiasParams()
    draw_by_weight: bool = True  # heavy rows come more often and weigh less each time, which steadies training
    bins: Annotated[int, Field(ge=0, le=256)] = 32  # of each feature's encoding; 0 is the paper's plain input
    mining_rounds: NonNegativeInt = 8  # in which evasions of the net so far join its training rows


class _Averaged(nn.Module):
    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, x: Tensor) -> Tensor:
        return self.net(x).sigmoid().mean(0)


def _scoring(net: nn.Module) -> Callable[[Array], Array]:
    @torch.no_grad()
    def score(x: Array) -> Array:
        parts = torch.tensor(x, device=next(net.parameters()).device).split(1024)
        return torch.cat([net(part) for part in parts]).cpu().numpy()

    return score


@training.flushing_denormals()
def fit_net(make: Callable[[Encoding], nn.Module], examples: Examples, settings: NetSettings, seed: int) -> Fitted:
    """Train `make(encoding)`, a net from [rows, inputs] to logits [members, rows]."""
    device = training.start(seed)
    net = make(Encoding(examples.x, settings.bins)).to(device)
    x, attack, weight = (
        torch.tensor(values, dtype=torch.float32, device=device)
        for values in (examples.x, examples.attack, examples.weight / examples.weight.mean())
    )
    steps = settings.epochs * math.ceil(len(x) / settings.batch)
    steps = min(steps, settings.max_steps or steps)
    optimiser = torch.optim.Adam(net.parameters(), settings.learning_rate, fused=True)
    pace = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda done: min(1, 3 * (1 - done / steps)) if settings.settle else 1
    )
    order, mined = training.batches(len(x), settings.batch, device), x[:0]
    if settings.draw_by_weight:
        chances = weight.sqrt()
        order = iter(torch.multinomial(chances, steps * settings.batch, replacement=True).view(steps, -1))
        weight = chances / (chances.square().sum() / chances.sum())
    mining_steps = {steps * at // (settings.mining_rounds + 1) for at in range(1, settings.mining_rounds + 1)}
    if debiasing := settings.debias.strength > 0:
        adversary = Adversary(1, settings.debias, device)
        sensitive = torch.tensor(
            signed_log(matrix(columns_of(examples.frame), settings.debias.attributes)), device=device
        )

    for step in track(range(steps), f"Training the {type(net).__name__.lower()}"):
        if step in mining_steps and examples.mine:
            mined = torch.cat([mined, torch.tensor(examples.mine(_scoring(_Averaged(net).eval())), device=device)])
            net.train()
        rows, evasions = next(order), mined[torch.randint(max(len(mined), 1), (min(len(mined), settings.batch // 6),))]
        logits, of_evasions = net(torch.cat([x[rows], evasions])).split([len(rows), len(evasions)], 1)
        loss = binary_cross_entropy_with_logits(logits, attack[rows].expand_as(logits), weight[rows])
        loss = loss + softplus(-of_evasions).sum() / logits.numel()
        if debiasing:
            loss = loss + adversary.penalty(logits.mean(0).unsqueeze(1), attack[rows], sensitive[rows])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        pace.step()
    return fitted_net(_Averaged(net), examples.x.shape[1], {"steps": steps})


def fitted_net(net: nn.Module, inputs: int, notes: dict[str, float]) -> Fitted:
    """Wrap a net from [rows, inputs] to scores [rows]."""
    net = net.cpu().eval()

    def export() -> onnx.ModelProto:
        file = io.BytesIO()
        # The tracing exporter is deprecated, but takes a tenth of the time, and torch is pinned.
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                net,
                (torch.zeros(2, inputs),),
                file,
                input_names=["x"],
                output_names=["y"],
                dynamic_axes={"x": {0: "rows"}, "y": {0: "rows"}},
                opset_version=OPSETS[""],
                dynamo=False,
            )
        return onnx.load_from_string(file.getvalue())

    return Fitted(_scoring(net), export, notes)
