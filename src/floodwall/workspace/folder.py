"""Where things are in a workspace. dvc.yaml names the same paths."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from floodwall.support.errors import InputError

if TYPE_CHECKING:
    from floodwall.workspace.params import Params


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def around(cls, start: Path) -> Workspace | None:
        folders = (start.resolve(), *start.resolve().parents)
        return next((cls(at) for at in folders if (at / "dvc.yaml").is_file() and (at / "params.yaml").is_file()), None)

    @classmethod
    def find(cls, start: Path | None = None) -> Workspace:
        """The workspace that holds `start`, or the current folder."""
        if workspace := cls.around(start := (start or Path.cwd()).resolve()):
            return workspace
        raise InputError(f"{start} is not in a workspace. Change to one, or make one with `floodwall init DIR`.")

    @cached_property
    def params(self) -> Params:
        from floodwall.support.settings import load
        from floodwall.workspace.params import Params  # scoring starts faster without pydantic

        return load(Params, self.root / "params.yaml")

    @property
    def build(self) -> Path:
        """What the stages hand to each other."""
        return self.root / "build"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def traffic(self) -> Path:
        """The sample of what the service scored."""
        return self.root / "traffic"

    @property
    def baselines(self) -> Path:
        """What `floodwall learn` has found to be usual."""
        return self.root / "baselines" / "baselines.npz"

    @property
    def history(self) -> Path:
        """Incidents, bans and the operator's word."""
        return self.root / "incidents" / "history.db"

    @property
    def state(self) -> Path:
        """What belongs to this machine: locks, links and Prefect's database."""
        return self.root / ".floodwall"
