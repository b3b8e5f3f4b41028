"""What a bundle says about itself. A field with a default may be absent: a Bento's manifest leaves out the data's."""

from dataclasses import dataclass, field
from typing import Any

from floodwall.records.labels import BENIGN
from floodwall.sources.tables.dialects import Meter

FORMAT = 2
SIMULATED_SOURCE = "simulated"  # which stands in when the data has no attacks


@dataclass(frozen=True)
class Group:
    """One source's benign records, or those of one of its attack families."""

    source: str
    family: str
    distinct: int
    rows: int


@dataclass(frozen=True)
class TrainingData:
    simulated: bool
    hash: str = ""
    distinct: int = 0
    groups: list[Group] = field(default_factory=list)

    @property
    def caveat(self) -> str:
        """To follow the model's name or figures, if it has not been trained on a real attack."""
        if self.simulated:
            return " (trained on simulated data)"
        sources = {group.source for group in self.groups if group.family != BENIGN}
        return " (trained on simulated attacks)" if sources == {SIMULATED_SOURCE} else ""


@dataclass(frozen=True)
class ExportAgreement:
    """How far an exported graph is from the model that it was made from."""

    rows: int
    differing_share: float
    largest_gap: float


@dataclass(frozen=True)
class VictimModel:
    """The incident model. With no features there is none, and the rule judges."""

    features: list[str]
    uses_record_model: bool = False  # of earlier bundles, in whose version it has a part
    simulated: bool = True  # it has seen no capture
    simulated_rows: int = 0
    captured_rows: dict[str, int] = field(default_factory=dict)
    export_agreement: ExportAgreement | None = None


@dataclass(frozen=True)
class ContextModel:
    """The model for records that have context. Its scores are rescaled, so that one threshold serves both models."""

    features: list[str]
    threshold: float  # on its own scale
    metrics: dict[str, float | None]  # on its test split
    usual: dict[str, float]
    is_simulated: bool  # it has seen no real record


@dataclass(frozen=True)
class CurvePoint:
    fpr: float
    recall: float
    precision: float


@dataclass(frozen=True)
class Lineage:
    metrics: dict[str, float | None]  # on the test split
    data_hash: str = ""
    commit: str | None = None
    floodwall: str = ""  # the release
    params: dict[str, Any] = field(default_factory=dict)
    summary: dict[str, str | float | None] = field(default_factory=dict)  # for BentoML's listing


@dataclass(frozen=True)
class Manifest:
    name: str  # of the detector
    features: list[str]
    threshold: float
    meter: Meter
    data: TrainingData
    victim: VictimModel
    operating_curve: list[CurvePoint]
    training: dict[str, Any]  # each detector notes what it likes
    lineage: Lineage
    families: list[str] | None = None  # if it names attacks
    usual: dict[str, float] | None = None  # a typical ordinary record, for explanations
    context: ContextModel | None = None
    format: int = FORMAT
