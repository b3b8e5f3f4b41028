"""The shapes of requests and answers, from which FastAPI writes the OpenAPI document."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, create_model

from floodwall.records.schema import COLUMNS, CONTEXT, CORE, Column
from floodwall.runtime.bundle import Bundle
from floodwall.sources.tables.dialects import Meter


class Error(BaseModel):
    error: str = Field(description="What was wrong, and what to do")


class Invalid(BaseModel):
    row: int
    reason: str


class Answer(BaseModel):
    model: str
    simulated: bool = Field(description="The model was trained on simulated data")
    scores: list[Annotated[float, Field(ge=0, le=1)] | None]
    verdicts: list[Literal["attack", "benign", "invalid"]]
    invalid: list[Invalid]
    families: list[str | None] = Field([], description="Only from a champion that names attacks")
    why: list[str | None] = Field([], description="Only with explain=true: the deciding features of each attack")


class Model(BaseModel):
    model: str = Field(description="The same as version, under the name that answers use")
    version: str
    name: str
    simulated: bool
    threshold: float = Field(description="A score above this is an attack")
    features: list[str]
    meter: Meter
    metrics: dict[str, float | None] = Field(description="On its test split")
    context_metrics: dict[str, float | None] | None = Field(description="The same for records with context")

    @classmethod
    def of(cls, bundle: Bundle) -> Model:
        manifest = bundle.manifest
        return cls(
            model=bundle.version,
            version=bundle.version,
            name=manifest.name,
            simulated=bundle.simulated,
            threshold=bundle.threshold,
            features=manifest.features,
            meter=manifest.meter,
            metrics=manifest.lineage.metrics,
            context_metrics=manifest.context.metrics if manifest.context else None,
        )


def _about(column: Column) -> str:
    low, high = column.bounds
    return f"{column.unit}, from {low:g} to {high:g}; also spelt {column.name}"


def request_schemas(extra: tuple[str, ...], max_rows: int) -> dict[str, Any]:
    """`Request` and `Record`, which depend on the columns that the champion reads. The readers do the checking."""
    columns = [COLUMNS[name] for name in (*CORE, *extra)]
    fields: dict[str, Any] = {one.title: (float | str | None, Field(None, description=_about(one))) for one in columns}
    fields |= {name: (float | str | None, Field(None, description=_about(COLUMNS[name]))) for name in CONTEXT}
    about = (
        "Each column must occur in the request, in any CICFlowMeter spelling. A record that lacks one is invalid. "
        "Only the context columns may be left out, all together."
    )
    record: Any = create_model("Record", __doc__=about, **fields)
    request = create_model("Request", records=(list[record], Field(min_length=1, max_length=max_rows)))
    schema = request.model_json_schema(ref_template="#/components/schemas/{model}")
    example = {"records": [{column.title: int(column.name == "fwd_packets") for column in columns}]}
    return schema.pop("$defs") | {"Request": schema | {"examples": [example]}}
