"""The report of one drift check, and the list of all of them."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from floodwall.files import read_json, write_json, write_text
from floodwall.monitoring.drift import Drift
from floodwall.params import DriftParams
from floodwall.reports.page import page
from floodwall.reports.svg import cumulative
from floodwall.runtime.bundle import Bundle
from floodwall.traffic.schema import COLUMNS


def _advice(drift: Drift, params: DriftParams) -> str:
    if drift.status != "drifted":
        return "" if drift.enough else "Check again when more traffic has been scored, or give a larger file."
    if drift.broken_share > params.max_broken_share:
        return "Check the flow exporter: a new version or unit can cause this. `floodwall inspect` names the faults."
    return (
        "Label a sample of this traffic and put it in a new subfolder of data.source. The schedule then retrains, "
        "or run `floodwall run`. Until then, trust the champion's verdicts less."
    )


def publish(drift: Drift, bundle: Bundle, params: DriftParams, subject: str, folder: Path) -> dict[str, Any]:
    """Write the page, its figures as JSON, and the index. Return the figures."""
    now = datetime.now(UTC)
    path, time = folder / f"{now:%Y%m%dT%H%M%S.%f}.html", f"{now:%Y-%m-%d %H:%M:%S} UTC"
    shown = [COLUMNS[shift["column"]] for shift in drift.shifts if shift["column"] in COLUMNS][:6]
    distributions = [
        cumulative(
            column.title,
            column.unit,
            {"reference": drift.reference[column.name].to_numpy(), "now": drift.current[column.name].to_numpy()},
        )
        for column in shown
    ]
    shared = {"subject": subject, "time": time, "advice": _advice(drift, params)}
    write_text(
        path, page("drift.html", drift=drift, bundle=bundle, params=params, distributions=distributions, **shared)
    )

    measures = ("findings", "rows", "distinct", "attack_share", "broken_share", "novel_share", "labelled", "shifts")
    figures = {"status": drift.status, "report": str(path), "page": path.name, "model": bundle.version, **shared}
    figures |= {name: getattr(drift, name) for name in measures}
    write_json(path.with_suffix(".json"), figures)
    checks = [read_json(earlier) for earlier in sorted(folder.glob("[0-9]*.json"), reverse=True)]
    write_text(folder / "index.html", page("drift_index.html", checks=checks))
    return figures
