"""The report of one drift check, and the list of all of them."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from floodwall.monitoring.checking import Checked, Sample
from floodwall.monitoring.drift import Drift, Shift, Status
from floodwall.records.schema import COLUMNS, CONTEXT
from floodwall.reports import evidently_pages
from floodwall.reports.page import page
from floodwall.reports.svg import cumulative
from floodwall.runtime.bundle import Bundle
from floodwall.support.clock import moment
from floodwall.support.files import read_as, write_json, write_text
from floodwall.support.statistics import Rate
from floodwall.workspace.folder import Workspace
from floodwall.workspace.params import DriftParams

SHOWN_COLUMNS = 6

_HEADLINES = {
    "drifted": "Act: traffic has drifted",
    "stable": "Nothing to do: traffic is stable",
    "too_few_rows": "Too few records to tell",
}


def _age(sample: Sample, now: datetime) -> str:
    if not sample.oldest or not sample.newest:
        return ""
    hours = max((now - sample.newest).total_seconds(), 0) / 3600
    ago = f"{hours * 60:.0f} min" if hours < 2 else f"{hours:.0f} hours" if hours < 48 else f"{hours / 24:.0f} days"
    what = f"The records were logged from {moment(sample.oldest)} to" if sample.is_served else "The data was written at"
    return f"{what} {moment(sample.newest)}, {ago} before this check."


@dataclass(frozen=True)
class DriftReport:
    """What `floodwall drift --json` prints. Checks of earlier releases lack the fields that have a default."""

    status: Status
    report: str  # the page's path
    page: str  # and its name
    model: str
    subject: str
    time: str
    advice: str
    findings: list[str]
    rows: int
    distinct: int
    attack_share: float
    broken_share: float
    novel_share: float | None
    labelled: dict[str, Rate]
    shifts: list[Shift]
    oldest: datetime | None = None
    newest: datetime | None = None
    age: str = ""
    evidently: dict[str, str] = field(default_factory=dict)  # its pages, by kind

    @property
    def headline(self) -> str:
        return _HEADLINES[self.status]

    def as_markdown(self) -> str:
        findings = "\n".join(f"- {finding}" for finding in self.findings)
        about = f"{self.rows:,} rows against model {self.model}. {self.age}"
        return "\n\n".join(
            filter(None, [f"# {self.headline}", findings, self.advice, about, f"Report: `{self.report}`"])
        )


def _advice(drift: Drift, params: DriftParams, is_served: bool) -> str:
    if drift.status != "drifted":
        return "" if drift.enough else "Check again when more traffic has been scored, or give a larger file."
    if drift.broken_share > params.max_broken_share:
        return "Check the flow exporter: a new version or unit can cause this. `floodwall inspect` names the faults."
    step = (
        "If the last day's traffic was ordinary, apart from its incidents, say so with `floodwall vouch`."
        if is_served and drift.track and CONTEXT[0] in drift.track.reference.columns
        else "Put a file of such records in a new subfolder of data.source, taken from where they are made. "
        "Ordinary ones need no labels in a folder called benign."
    )
    return f"{step} The schedule then retrains, or run `floodwall run`. Until then, trust the champion's verdicts less."


def _page(report: DriftReport, drift: Drift, bundle: Bundle, params: DriftParams) -> str:
    most_moved = [COLUMNS[shift.column] for shift in drift.shifts if shift.column in COLUMNS][:SHOWN_COLUMNS]
    distributions = [
        cumulative(
            column.title,
            column.unit,
            {"reference": drift.reference[column.name].to_numpy(), "now": drift.current[column.name].to_numpy()},
        )
        for column in most_moved
    ]
    return page(
        "drift.html", report=report, enough=drift.enough, bundle=bundle, params=params, distributions=distributions
    )


def _earlier(folder: Path) -> list[DriftReport]:
    """Newest first."""
    return [read_as(path, DriftReport) for path in sorted(folder.glob("[0-9]*.json"), reverse=True)]


def publish(workspace: Workspace, checked: Checked) -> DriftReport:
    """Write the page, its figures as JSON, Evidently's reports and the index."""
    drift, bundle, sample = checked.drift, checked.bundle, checked.sample
    params, folder = workspace.params.drift, workspace.reports / "drift"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        now, checks = datetime.now(UTC), _earlier(folder)
        # The same served records, checked again, renew their page and add none.
        same = (bundle.version, sample.subject, sample.newest, drift.rows)
        repeated = next((one for one in checks if (one.model, one.subject, one.newest, one.rows) == same), None)
        if repeated and sample.is_served:
            path, evidently = folder / repeated.page, repeated.evidently
        else:
            path = folder / f"{now:%Y%m%dT%H%M%S.%f}.html"
            evidently = evidently_pages.keep(drift.snapshots, path.stem, bundle.version, folder)
        report = DriftReport(
            status=drift.status,
            report=str(path),
            page=path.name,
            model=bundle.version,
            subject=sample.subject,
            time=moment(now),
            advice=_advice(drift, params, checked.sample.is_served),
            findings=drift.findings,
            rows=drift.rows,
            distinct=drift.distinct,
            attack_share=drift.attack_share,
            broken_share=drift.broken_share,
            novel_share=drift.novel_share,
            labelled=drift.labelled,
            shifts=drift.shifts,
            oldest=sample.oldest,
            newest=sample.newest,
            age=_age(sample, now),
            evidently=evidently,
        )
        write_text(path, _page(report, drift, bundle, params))
        write_json(path.with_suffix(".json"), report)
        checks = [report, *(one for one in checks if one.page != report.page)]
        write_text(folder / "index.html", page("drift_index.html", checks=checks))
    return report
