"""The deployment study's charts and page."""

from typing import Any

from markupsafe import Markup

from floodwall.reports.page import chart, line, page


def study_charts(study: dict[str, Any]) -> list[Markup]:
    phases = [line(name.replace("_", " "), range(len(values)), values) for name, values in study["by_second"].items()]
    charts = [chart("Three phases", phases, "seconds", "records finished", yaxis={"type": "log", "dtick": 1})]

    network = study["network"]
    points = [point for point in network["with_detector"] if point["fpr"]]
    rates = [point["fpr"] for point in points]
    for key, title, unit in (("loss", "Legitimate packets lost", ".2~%"), ("delay_ms", "Their delay, in ms", "")):
        traces = [line("with the detector", rates, [point[key] for point in points], mode="lines+markers")]
        traces += [
            line(name.replace("_", " "), rates, [network[name][key]] * len(rates), line={"dash": "dash"})
            for name in ("no_detector", "no_attack")
        ]
        across = {"type": "log", "dtick": 1, "tickformat": ".2~%"}
        axes: dict[str, Any] = {"xaxis": across, "yaxis": {"tickformat": unit, "rangemode": "tozero"}}
        charts.append(chart(title, traces, "threshold, as its false-positive rate", **axes))
    return charts


def render(study: dict[str, Any]) -> str:
    return page("deployment.html", study=study, study_charts=study_charts(study))
