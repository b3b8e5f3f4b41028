"""What became of the last run's winner."""

import os
from dataclasses import dataclass
from pathlib import Path

from floodwall.workspace.folder import Workspace


@dataclass(frozen=True)
class Decision:
    champion: str | None  # when the run ended
    text: str
    stored: str | None = None  # the winner's version, if the registry holds it


def decision_path(workspace: Workspace) -> Path:
    return workspace.build / "decision.json"


def in_experiment() -> bool:
    """Whether this stage is part of `dvc exp run`, which sets this for its stages."""
    return "DVC_EXP_BASELINE_REV" in os.environ


def experiment_path(workspace: Workspace) -> Path:
    """A copy of params.yaml, for as long as the last run was an experiment."""
    return workspace.state / "experiment.yaml"


def holds_an_experiment(workspace: Workspace) -> bool:
    """`dvc exp run` leaves its settings in params.yaml, and nobody may have meant to keep them."""
    copy = experiment_path(workspace)
    return copy.exists() and copy.read_bytes() == (workspace.root / "params.yaml").read_bytes()
