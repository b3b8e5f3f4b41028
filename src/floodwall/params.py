"""The shape of params.yaml. Its values and their meanings are in that file."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from floodwall.settings import OpenShare, Share, Strict
from floodwall.traffic.schema import CORE, EXTRA, column_named


def _feature(heading: str) -> str:
    if (name := column_named(heading)) is None or name not in CORE + EXTRA:
        raise ValueError("not a column that can be trained on")
    return name


Feature = Annotated[str, AfterValidator(_feature)]


class SimulateParams(Strict):
    conversations: Annotated[int, Field(ge=100, le=1_000_000)]
    attacks: Annotated[int, Field(ge=100, le=1_000_000)]


class DataParams(Strict):
    source: Annotated[str, Field(min_length=1)]
    labels: dict[str, Annotated[str, Field(min_length=1)]]
    extra_columns: list[Feature]
    max_broken_share: Share
    max_family_rows: PositiveInt
    validation_share: OpenShare
    test_share: OpenShare
    hold_out: list[str]

    @model_validator(mode="after")
    def _leaves_training_rows(self) -> Self:
        if self.validation_share + self.test_share >= 1:
            raise ValueError("validation_share and test_share must add up to less than 1")
        return self

    @model_validator(mode="after")
    def _dvc_finds_the_source(self) -> Self:
        if self.source.startswith("~/"):
            raise ValueError("write source as a full path, since DVC does not expand ~")
        return self

    @property
    def extra(self) -> list[str]:
        return [name for name in dict.fromkeys(self.extra_columns) if name not in CORE]


class SelectParams(Strict):
    method: Literal["anova", "forest", "list"]
    k: PositiveInt
    columns: list[Feature]

    @model_validator(mode="after")
    def _lists_something(self) -> Self:
        if self.method == "list" and not self.columns:
            raise ValueError("the method `list` needs some columns")
        return self


def _in_core(name: str) -> str:
    if name not in CORE:
        raise ValueError("not a core column")
    return name


class DebiasParams(Strict):
    strength: NonNegativeFloat = 0
    attributes: Annotated[
        tuple[Annotated[Feature, AfterValidator(_in_core)], ...], Field(min_length=1, max_length=20)
    ] = (
        "fwd_packets",
        "bwd_packets",
        "fwd_bytes",
        "bwd_bytes",
    )


class GenerateParams(Strict):
    kind: Literal["wgan", "gan"]
    half_synthetic: bool
    debias: DebiasParams
    rows: PositiveInt
    repair: bool
    steps: PositiveInt
    batch: Annotated[int, Field(ge=2)]
    learning_rate: PositiveFloat
    critic_steps: PositiveInt
    gradient_penalty: PositiveFloat


class HybridParams(Strict):
    swap_sizes: list[PositiveInt]
    swapped: Annotated[float, Field(ge=0, le=20)]
    generated_share: Share
    one_donor_share: Share
    changed: Annotated[float, Field(ge=0, le=20)]
    mining_rounds: NonNegativeInt
    mined: Annotated[float, Field(gt=0, le=20)]
    mining_queries: PositiveInt
    max_base_rows: PositiveInt
    attack_weight: PositiveFloat
    added_weight: PositiveFloat


class VictimParams(Strict):
    scenarios: PositiveInt


class ThresholdParams(Strict):
    target_fpr: OpenShare
    own_network: str
    min_own_rows: PositiveInt


class EvaluateParams(Strict):
    adaptive_queries: PositiveInt
    adaptive_rows: PositiveInt


class GateParams(Strict):
    recall: Share
    fpr: Share
    adv5_recall: Share
    adv9_recall: Share
    adaptive_recall: Share
    source_recall: Share
    source_fpr: Share
    family_recall: Share
    min_attack_rows: PositiveInt
    min_benign_rows: PositiveInt
    floods_in_time: Share
    false_incidents: NonNegativeInt
    scenarios: PositiveInt


class ControlParams(Strict):
    gan_seeds: NonNegativeInt
    quick: bool
    folds: Annotated[int, Field(ge=0, le=20)]

    @model_validator(mode="after")
    def _folds_can_differ(self) -> Self:
        if self.folds == 1:
            raise ValueError("folds must be 0, for none, or at least 2")
        return self


class PromoteParams(Strict):
    tolerance: dict[str, Share]

    @model_validator(mode="after")
    def _names_gate_metrics(self) -> Self:
        if set(self.tolerance) != set(GATE_METRICS):
            raise ValueError(f"tolerance needs exactly these keys: {', '.join(GATE_METRICS)}")
        return self


GATE_METRICS = ("recall", "fpr", "adv5_recall", "adv9_recall", "adaptive_recall")


class DetectParams(Strict):
    own_networks: list[str]
    never_drop: list[str]
    known_bad: list[str]
    hold_seconds: Annotated[float, Field(ge=2)]
    hook: list[str]
    hook_seconds: PositiveFloat


class RouterParams(Strict):
    mbps: PositiveFloat
    queue: Annotated[int, Field(ge=1, le=1_000_000)]
    delay_ms: NonNegativeFloat
    error_rate: Share


class NetworkParams(Strict):
    routers: Annotated[list[RouterParams], Field(min_length=1, max_length=32)]
    detector_ms: NonNegativeFloat
    packet_bytes: PositiveInt
    legitimate_pps: Annotated[float, Field(ge=10)]
    attack_pps: PositiveFloat
    seconds: Annotated[float, Field(ge=1)]

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        if (self.legitimate_pps + self.attack_pps) * self.seconds > 2e7:
            raise ValueError("that is over 20 million packets; lower the rates or the seconds")
        return self


class ServeParams(Strict):
    workers: PositiveInt
    max_body_mb: PositiveInt
    max_rows: PositiveInt
    max_requests: PositiveInt
    max_large_requests: PositiveInt
    log_mb: NonNegativeInt


class DriftParams(Strict):
    window_rows: PositiveInt
    min_rows: Annotated[int, Field(ge=100)]
    min_shift: OpenShare
    max_novel_share: OpenShare
    max_broken_share: OpenShare


class OperationsParams(Strict):
    train_cron: str
    monitor_cron: str
    prefect_port: Annotated[int, Field(ge=1, le=65535)]
    webhook: Annotated[str, Field(pattern="^https?://")] | None
    notify_on: list[Literal["drift", "gate_failed", "run_failed", "promoted"]]


class DaskParams(Strict):
    scheduler: Annotated[str, Field(min_length=1)] | None = None


class Params(Strict):
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    data: DataParams
    simulate: SimulateParams
    select: SelectParams
    generate: GenerateParams
    hybrid: HybridParams
    # Each detector's own file checks its settings.
    detectors: Annotated[dict[str, dict[str, Any]], Field(min_length=1)]
    baseline: dict[str, Any]
    victim: VictimParams
    threshold: ThresholdParams
    evaluate: EvaluateParams
    gate: GateParams
    controls: ControlParams
    promote: PromoteParams
    detect: DetectParams
    network: NetworkParams
    serve: ServeParams
    drift: DriftParams
    operations: OperationsParams
    dask: DaskParams = DaskParams()
