"""Making a workspace, and tying it to this installation."""

import json
import re
import sysconfig
from pathlib import Path

from floodwall.errors import InputError
from floodwall.files import write_bytes, write_text
from floodwall.params import Params
from floodwall.settings import load
from floodwall.traffic.sources import find_files
from floodwall.workspace import Workspace

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the checkout's files; an editable install reads them in place.
TEMPLATE = PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parents[1]
PARTS = (
    "dvc.yaml",
    "params.yaml",
    ".dvcignore",
    ".gitignore",
    ".dvc/config",
    ".dvc/.gitignore",
    "expectations",
    "flows",
    "serving",
)


def _link(link: Path, target: Path) -> None:
    if link.is_symlink() and link.readlink() != target:
        link.unlink()
    if not link.exists():
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(target, target_is_directory=True)


def attach(workspace: Workspace) -> None:
    """Point dvc.yaml's code and command paths at this installation, and tell DVC whether there is Git."""
    from dvc.config import Config

    _link(workspace.root / "src" / "floodwall", PACKAGE)
    _link(workspace.state / "env", Path(sysconfig.get_path("scripts")).parent)
    config, no_git = Config(str(workspace.root / ".dvc")), not (workspace.root / ".git").exists()
    if config["core"].get("no_scm", False) != no_git:  # DVC writes in place, so on a full disk it would lose the file
        with config.edit("local") as local:
            local["core"]["no_scm"] = no_git


def create(folder: Path, data: Path | None) -> Workspace:
    """Add whatever `folder` lacks of a workspace. Files that are there stay as they are."""
    if data:
        find_files(data)
    for part in PARTS:
        for source in filter(Path.is_file, [TEMPLATE / part, *(TEMPLATE / part).glob("*")]):
            if not (target := folder / source.relative_to(TEMPLATE)).exists():
                write_bytes(target, source.read_bytes())  # whole or not at all, since a rerun would keep half
    workspace = Workspace(folder.resolve())
    attach(workspace)
    if data:
        set_source(workspace, data)
    return workspace


def set_source(workspace: Workspace, data: Path) -> None:
    """Rewrite data.source in place, which keeps the file's comments and layout."""
    find_files(data)
    data = data.resolve()
    if workspace.root.is_relative_to(data):
        raise InputError(f"{data} contains the workspace itself. Put the data in a folder of its own.")
    source = data.relative_to(workspace.root) if data.is_relative_to(workspace.root) else data
    path = workspace.root / "params.yaml"
    load(Params, path)  # which says why, if it cannot be read
    quoted = json.dumps(str(source), ensure_ascii=False)
    text, found = re.subn(
        r"(?m)^([ \t]+source:).*$", lambda key: f"{key[1]} {quoted}", path.read_text("utf-8"), count=1
    )
    if not found:
        raise InputError(f"{path} has no line for data.source. Add one.")
    write_text(path, text)
