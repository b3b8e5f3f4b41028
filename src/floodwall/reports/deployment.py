"""The deployment study's charts and page."""

from typing import Any

from markupsafe import Markup

from floodwall.learning.evaluation.study import Study
from floodwall.reports.page import chart, line, page


def study_charts(study: Study) -> list[Markup]:
    phases = [line(name.replace("_", " "), range(len(values)), values) for name, values in study.by_second.items()]
    charts = [chart("Three phases", phases, "seconds", "records finished", yaxis={"type": "log", "dtick": 1})]

    points = [point for point in study.network.with_detector if point.fpr]
    rates = [point.fpr for point in points]
    for key, title, unit in (("loss", "Legitimate packets lost", ".2~%"), ("delay_ms", "Their delay, in ms", "")):
        traces = [line("with the detector", rates, [getattr(point, key) for point in points], mode="lines+markers")]
        for name, delivery in (("no detector", study.network.no_detector), ("no attack", study.network.no_attack)):
            traces.append(line(name, rates, [getattr(delivery, key)] * len(rates), line={"dash": "dash"}))
        across = {"type": "log", "dtick": 1, "tickformat": ".2~%"}
        axes: dict[str, Any] = {"xaxis": across, "yaxis": {"tickformat": unit, "rangemode": "tozero"}}
        charts.append(chart(title, traces, "threshold, as its false-positive rate", **axes))
    return charts


def render(study: Study) -> str:
    return page("deployment.html", study=study, study_charts=study_charts(study))
