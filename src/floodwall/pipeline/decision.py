"""What became of the last run's winner."""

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
