"""Strict, typed settings from YAML, with errors that name the key."""

from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from floodwall.errors import InputError

Share = Annotated[float, Field(ge=0, le=1)]
OpenShare = Annotated[float, Field(gt=0, lt=1)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


S = TypeVar("S", bound=Strict)


def checked(kind: type[S], values: Any, file: str, under: tuple[str, ...] = ()) -> S:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        faults = []
        for fault in error.errors()[:5]:
            key = ".".join(map(str, (*under, *fault["loc"]))) or "the top level"
            got = f" (it is {fault['input']!r:.60})" if isinstance(fault["input"], str | int | float | None) else ""
            plain = {"extra_forbidden": "no such setting; check its spelling", "missing": "is missing; add it"}
            faults.append(f"{key}: {plain.get(fault['type']) or fault['msg'].removeprefix('Value error, ') + got}")
        raise InputError(f"{file}: {'; '.join(faults)}.") from None


def load(kind: type[S], path: Path) -> S:
    try:
        values = YAML(typ="safe").load(path)  # YAML 1.2, as DVC reads it
    except (YAMLError, ValueError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())[:300]}") from None
    return checked(kind, values, str(path))
