"""Keeping what `dvc exp run` only tried from being shipped by the next plain run."""

import os
import subprocess
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from floodwall.support.errors import InputError
from floodwall.support.files import write_bytes
from floodwall.workspace.folder import Workspace
from floodwall.workspace.params import Params

NAMED = 5  # settings, in a message


def in_experiment() -> bool:
    """Whether this stage is part of `dvc exp run`, which sets this for its stages."""
    return "DVC_EXP_BASELINE_REV" in os.environ


def experiment_path(workspace: Workspace) -> Path:
    """A copy of params.yaml, for as long as the last run was an experiment."""
    return workspace.state / "experiment.yaml"


def note_the_kind_of_run(workspace: Workspace) -> None:
    if in_experiment():
        write_bytes(experiment_path(workspace), (workspace.root / "params.yaml").read_bytes())
    else:
        experiment_path(workspace).unlink(missing_ok=True)


def _flattened(section: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in section.items():
        flat |= _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) and value else {f"{prefix}{key}": value}
    return flat


def _settings(text: bytes) -> dict[str, Any]:
    """By dotted name. They are not checked, since a commit may hold those of an earlier release."""
    return _flattened(Params().model_dump(mode="json")) | _flattened(YAML(typ="safe").load(text) or {})


def _left_by_an_experiment(workspace: Workspace) -> list[str]:
    """The settings that still have the last experiment's value, and another in Git."""
    if in_experiment() or not experiment_path(workspace).exists() or not (workspace.root / ".git").exists():
        return []
    shown = subprocess.run(["git", "show", "HEAD:params.yaml"], cwd=workspace.root, capture_output=True)
    committed, tried = _settings(shown.stdout), _settings(experiment_path(workspace).read_bytes())
    present = _settings((workspace.root / "params.yaml").read_bytes())
    return [name for name, value in tried.items() if present.get(name) == value != committed.get(name)]


def require_no_experiment(workspace: Workspace) -> None:
    """Without --temp, DVC leaves an experiment's settings in params.yaml. Only a commit says that they are to stay."""
    if names := _left_by_an_experiment(workspace):
        raise InputError(
            f"params.yaml still has what a DVC experiment tried for {', '.join(names[:NAMED])}. "
            "Undo that with `git restore params.yaml`, or commit the file to train with it from now on."
        )
