"""Keeping Evidently's reports: as pages that fetch nothing, and as snapshots for `evidently ui`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from floodwall.support.files import write_text

PROJECT = "Floodwall drift checks"
KEPT_CHECKS = 24  # each takes about 15 MB

# Its pages would fetch a font.
_OFFLINE = (
    '<head><meta http-equiv="Content-Security-Policy" content="default-src \'none\'; '
    "script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; img-src data: blob:; font-src data:\">"
)
_GONE = f"<!doctype html><title>Floodwall</title><p>Evidently's reports are kept for the last {KEPT_CHECKS} checks."


def _project(folder: Path) -> tuple[Any, Any]:
    from evidently.ui.workspace import Workspace

    workspace = Workspace.create(str(folder / "snapshots"))
    return workspace, next(iter(workspace.search_project(PROJECT)), None) or workspace.create_project(PROJECT)


def keep(snapshots: Mapping[str, Any], check: str, model: str, folder: Path) -> dict[str, str]:
    """Store one check's reports, by kind. Return each one's page, within `folder`."""
    pages = {kind: f"evidently/{check}/{kind}.html" for kind in snapshots}
    if not snapshots:
        return pages
    workspace, project = _project(folder)
    for kind, snapshot in snapshots.items():
        write_text(folder / pages[kind], snapshot.get_html_str(as_iframe=False).replace("<head>", _OFFLINE, 1))
        run = workspace.add_run(project.id, snapshot, name=f"{kind.capitalize()}, model {model}")
        write_text((folder / pages[kind]).with_suffix(".run"), str(run.id))

    checks = sorted({marker.parent for marker in folder.glob("evidently/*/*.run")})
    for marker in (marker for old in checks[:-KEPT_CHECKS] for marker in old.glob("*.run")):
        if workspace.get_run(project.id, marker.read_text()):
            workspace.delete_run(project.id, marker.read_text())
        write_text(marker.with_suffix(".html"), _GONE)
        marker.unlink()
    return pages
