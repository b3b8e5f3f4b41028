"""The OpenAPI document, with the record's columns taken from the schema."""

from importlib import resources
from typing import Any

from ruamel.yaml import YAML

from floodwall.params import ServeParams
from floodwall.runtime.bundle import Bundle
from floodwall.traffic.schema import COLUMNS, CORE


def document(bundle: Bundle, limits: ServeParams, guarded: bool) -> dict[str, Any]:
    spec = YAML(typ="safe").load(resources.files("floodwall.api").joinpath("openapi.yaml").read_text("utf-8"))
    schemas = spec["components"]["schemas"]
    schemas["Request"]["properties"]["records"]["maxItems"] = limits.max_rows
    for column in (COLUMNS[name] for name in (*CORE, *bundle.extra)):
        about = f"{column.unit}, from {column.bounds[0]:g} to {column.bounds[1]:g}; also spelt {column.name}"
        schemas["Record"]["properties"][column.title] = {"type": ["number", "string", "null"], "description": about}
    example = {COLUMNS[name].title: int(name == "fwd_packets") for name in (*CORE, *bundle.extra)}
    schemas["Request"]["examples"] = [{"records": [example]}]
    return spec | {"security": [{"token": []}] if guarded else []}
