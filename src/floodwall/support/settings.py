"""Strict, typed settings from YAML, with errors that name the key."""

from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator, model_validator
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from floodwall.support.errors import InputError

Share = Annotated[float, Field(ge=0, le=1)]
OpenShare = Annotated[float, Field(gt=0, lt=1)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _empty_is_all_defaults(cls, given: Any) -> Any:
        """As a file or a section with every line commented out is."""
        return {} if given is None else given

    @field_validator("*", mode="before")
    @classmethod
    def _choices_in_any_case(cls, value: Any, about: ValidationInfo) -> Any:
        """Keys are another matter: DVC reads params.yaml too, and minds their case."""
        kind = cls.model_fields[str(about.field_name)].annotation
        return (
            value.lower() if isinstance(value, str) and Literal in map(get_origin, (kind, *get_args(kind))) else value
        )


def checked[S: Strict](kind: type[S], values: Any, file: str, under: tuple[str, ...] = ()) -> S:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        faults = []
        for fault in error.errors()[:5]:
            key = ".".join(map(str, (*under, *fault["loc"]))) or "the top level"
            got = f" (it is {fault['input']!r:.60})" if isinstance(fault["input"], str | int | float | None) else ""
            plain = {"extra_forbidden": "no such setting; check its spelling and case", "missing": "is missing; add it"}
            faults.append(f"{key}: {plain.get(fault['type']) or fault['msg'].removeprefix('Value error, ') + got}")
        raise InputError(f"{file}: {'; '.join(faults)}.") from None


def _in_a_line(error: Exception) -> str:
    if isinstance(error, MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}: {error.problem:.200}."
    return " ".join(str(error).split())[:300]


def load[S: Strict](kind: type[S], path: Path) -> S:
    try:
        values = YAML(typ="safe").load(path.read_text("utf-8-sig"))  # YAML 1.2, as DVC reads it
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (YAMLError, ValueError) as error:
        raise InputError(f"{path} is not valid YAML: {_in_a_line(error)}") from None
    return checked(kind, values, str(path))
