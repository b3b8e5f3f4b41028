"""Making a workspace, renewing it after an upgrade, and tying it to this installation."""

import re
import sysconfig
from itertools import count
from pathlib import Path

from floodwall.pipeline.params_file import add_what_dvc_needs, set_source
from floodwall.sources.folders import find_files
from floodwall.support.errors import InputError
from floodwall.support.files import open_like_its_parent, write_bytes
from floodwall.support.progress import say
from floodwall.workspace.folder import Workspace
from floodwall.workspace.template import SERVICE, TEMPLATE, is_outdated, is_unedited, template_files

_UNIGNORED = b"/reports/*\n!/reports/metrics.json\n!/reports/plots/"


def attach(workspace: Workspace) -> None:
    """Point dvc.yaml's command at this installation, and tell DVC whether there is Git."""
    from dvc.config import Config

    link, environment = workspace.state / "env", Path(sysconfig.get_path("scripts")).parent
    if not link.is_symlink() or link.readlink() != environment:
        workspace.state.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(environment, target_is_directory=True)
    config, no_git = Config(str(workspace.root / ".dvc")), not (workspace.root / ".git").exists()
    if config["core"].get("no_scm", False) != no_git:  # DVC writes in place, so on a full disk it would lose the file
        with config.edit("local") as local:
            local["core"]["no_scm"] = no_git


def require_current(workspace: Workspace) -> None:
    for name in template_files():
        path = workspace.root / name
        if name not in (SERVICE, ".gitignore") and path.exists() and is_outdated(path):
            raise InputError(f"{path} is from an earlier release. Renew it with `floodwall init .`.")


def _renew(path: Path, fresh: bytes) -> None:
    if is_unedited(path):
        say(f"Renewed {path}.")
    elif path.name == ".gitignore":  # the user's own lines may keep data or secrets out of Git
        fresh = re.sub(rb"(?m)^/reports/(?=\r?$)", _UNIGNORED, path.read_bytes())
        say(f"Changed {path}, so that Git keeps the metrics and plots.")
    else:
        copy = next(copy for number in count(1) if not (copy := path.with_name(f"{path.name}.old{number}")).exists())
        write_bytes(copy, path.read_bytes())
        say(f"Replaced {path}, which no longer works. You had edited it, so your version is kept as {copy.name}.")
    write_bytes(path, fresh)


def _mend_what_earlier_releases_left(root: Path) -> None:
    if (link := root / "src" / "floodwall").is_symlink():
        link.unlink()
        if not any(link.parent.iterdir()):
            link.parent.rmdir()
    for folder in root.glob("registry/*/floodwall/*"):
        if folder.is_dir() and folder.stat().st_mode & 0o777 == 0o700:
            open_like_its_parent(folder)


def create(folder: Path, data: Path | None) -> Workspace:
    """Add whatever `folder` lacks of a workspace, and renew what is outdated. Other files stay as they are."""
    if data:
        find_files(data)
    for name in template_files():
        path, fresh = folder / name, (TEMPLATE / name).read_bytes()
        if not path.exists():
            write_bytes(path, fresh)  # whole or not at all, since a rerun would keep half
        elif is_outdated(path):
            _renew(path, fresh)
    _mend_what_earlier_releases_left(folder)
    workspace = Workspace(folder.resolve())
    attach(workspace)
    add_what_dvc_needs(workspace)
    if data:
        set_source(workspace, data)
    return Workspace(workspace.root)  # which has not yet read its params
