"""The report of one training run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from floodwall.evaluation.gates import TITLES
from floodwall.evaluation.probes import GIVEAWAY
from floodwall.reports.deployment import study_charts
from floodwall.reports.page import bars, chart, line, page
from floodwall.reports.svg import cumulative
from floodwall.traffic.schema import COLUMNS, Columns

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
    verdict: dict[str, Any]
    models: dict[str, Any]
    timings: dict[str, Any]
    data: dict[str, Any]
    validated: dict[str, Any]
    generator: dict[str, Any]
    controls: dict[str, Any]
    study: dict[str, Any]
    features: Sequence[str]
    real: Columns
    generated: Columns


def _hardening(run: Run) -> Markup:
    metrics = ("recall", "adv5_recall", "adv9_recall", "adaptive_recall")
    traces = [
        bars(
            f"{name}, at {test['fpr']:.2%} false positives",
            [TITLES[metric].removesuffix(" recall") for metric in metrics],
            [test[metric] for metric in metrics],
            texttemplate="%{y:.3f}",
        )
        for name in (run.verdict["winner"], "baseline")
        for test in [run.models[name]["test"]]
    ]
    return chart("With and without hardening", traces, y="recall", yaxis={"range": [0, 1.02]})


def _curves(run: Run) -> list[Markup]:
    def traces(key: str, x: str, y: str) -> list[dict[str, Any]]:
        return [
            line(name, [point[x] for point in model["test"][key]], [point[y] for point in model["test"][key]])
            for name, model in run.models.items()
        ]

    logarithmic = {"type": "log", "dtick": 1, "tickformat": ".2~%"}
    return [
        chart(
            "Recall against false positives",
            traces("curve", "fpr", "recall"),
            "false positives",
            "recall",
            xaxis=logarithmic,
        ),
        chart("Precision against recall", traces("curve", "recall", "precision"), "recall", "precision"),
        chart(
            "Recall against the attacker's budget",
            traces("recall_by_budget", "queries", "recall"),
            "queries a record",
            "recall",
        ),
    ]


def render(run: Run) -> str:
    fidelity = run.generator["by_column"]
    distributions = [
        cumulative(
            f"{COLUMNS[name].title} ({fidelity[name]:.3f})",
            COLUMNS[name].unit,
            {"real": run.real[name], "generated": run.generated[name]},
        )
        for name in sorted(run.features, key=fidelity.get)[:6]
    ]
    return page(
        "run.html",
        run=run,
        rows=_ROWS,
        giveaways=[row for row in run.verdict["reliance"] if row["alone"] >= GIVEAWAY],
        hardening=_hardening(run),
        distributions=distributions,
        curves=_curves(run),
        study=run.study,
        study_charts=study_charts(run.study),
    )
