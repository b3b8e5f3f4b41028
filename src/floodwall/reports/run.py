"""The report of one training run."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from markupsafe import Markup

from floodwall.learning.datasets.summary import DataSummary
from floodwall.learning.evaluation.controls import Controls
from floodwall.learning.evaluation.figures import Evaluated
from floodwall.learning.evaluation.findings import Validation
from floodwall.learning.evaluation.gates import TITLES
from floodwall.learning.evaluation.probes import GIVEAWAY, Reliance, Speed
from floodwall.learning.evaluation.study import Study
from floodwall.learning.evaluation.verdict import Verdict
from floodwall.learning.synthesis.fidelity import Fidelity
from floodwall.records.schema import COLUMNS, Columns
from floodwall.reports.deployment import study_charts
from floodwall.reports.incidents import tables_of
from floodwall.reports.page import Trace, bars, chart, line, page
from floodwall.reports.svg import cumulative

# Key, title, and whether it reads best as a percentage.
_ROWS = (
    ("recall", "Recall", False),
    ("fpr", "False positives", True),
    ("precision", "Precision", False),
    ("novel_recall", "Recall with no training twin", False),
    ("adv5_real", "Adv-5, real rows", False),
    ("adv5_generated", "Adv-5, generated rows", False),
    ("adv9_real", "Adv-9, real rows", False),
    ("adv9_generated", "Adv-9, generated rows", False),
    ("adv9_one_donor", "Adv-9 from one donor", False),
    ("adaptive_recall", "Adaptive recall", False),
    ("scrambled_benign_flagged", "Scrambled benign flagged", True),
)


@dataclass(frozen=True)
class Run:
    written: datetime
    source: str  # data.source
    verdict: Verdict
    models: dict[str, Evaluated]
    speeds: dict[str, Speed]
    data: DataSummary
    validated: dict[str, Validation]
    generator: Fidelity
    controls: Controls
    reliance: list[Reliance]
    naming: dict[str, dict[str, int]] | None
    study: Study
    features: Sequence[str]
    real: Columns
    generated: Columns


def _hardening(run: Run) -> Markup:
    metrics = ("recall", "adv5_recall", "adv9_recall", "adaptive_recall")
    titles, traces = [TITLES[metric].removesuffix(" recall") for metric in metrics], []
    for name in (run.verdict.winner, "baseline"):
        test = run.models[name].test
        label = f"{name}, at {test.value('fpr'):.2%} false positives"
        traces.append(bars(label, titles, [test.value(metric) for metric in metrics], texttemplate="%{y:.3f}"))
    return chart("With and without hardening", traces, y="recall", yaxis={"range": [0, 1.02]})


def _curves(run: Run) -> list[Markup]:
    def traces(series: str, x: str, y: str) -> list[Trace]:
        by_model = {name: getattr(model.test, series) for name, model in run.models.items()}
        return [
            line(name, [getattr(point, x) for point in points], [getattr(point, y) for point in points])
            for name, points in by_model.items()
        ]

    logarithmic = {"type": "log", "dtick": 1, "tickformat": ".2~%"}
    by_fpr, by_budget = traces("curve", "fpr", "recall"), traces("recall_by_budget", "queries", "recall")
    return [
        chart("Recall against false positives", by_fpr, "false positives", "recall", xaxis=logarithmic),
        chart("Precision against recall", traces("curve", "recall", "precision"), "recall", "precision"),
        chart("Recall against the attacker's budget", by_budget, "queries a record", "recall"),
    ]


def render(run: Run) -> str:
    fidelity = run.generator.by_column
    distributions = [
        cumulative(
            f"{COLUMNS[name].title} ({fidelity[name]:.3f})",
            COLUMNS[name].unit,
            {"real": run.real[name], "generated": run.generated[name]},
        )
        for name in sorted(run.features, key=lambda name: fidelity[name])[:6]
    ]
    return page(
        "run.html",
        run=run,
        rows=_ROWS,
        giveaways=[row for row in run.reliance if row.alone >= GIVEAWAY],
        hardening=_hardening(run),
        distributions=distributions,
        curves=_curves(run),
        incidents=tables_of(run.verdict.incidents),
        study=run.study,
        study_charts=study_charts(run.study),
    )
