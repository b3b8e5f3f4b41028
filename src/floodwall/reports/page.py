"""The page frame and charts that every report shares. Pages fetch nothing."""

from collections.abc import Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from floodwall.support.clock import moment

COLOURS = ["#1f6feb", "#d1730f", "#1a7f5a", "#8250df", "#6e7781", "#cf222e", "#0f8fa3", "#9a6700"]

Trace = dict[str, Any]


def _figure(value: float | None, digits: int = 4) -> str:
    return "n/a" if value is None else f"{value:.{digits}f}"


def _percent(value: float | None, digits: int = 2) -> str:
    return "n/a" if value is None else f"{value:.{digits}%}"


def _amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 10 else f"{value:.2g}"


_PAGES = Environment(loader=PackageLoader("floodwall.reports"), autoescape=True, undefined=StrictUndefined)
_PAGES.filters.update(figure=_figure, percent=_percent, count="{:,.0f}".format, amount=_amount, moment=moment)


def page(template: str, **values: Any) -> str:
    return _PAGES.get_template(template).render(plotly=get_plotlyjs, **values)


def line(name: str, x: Sequence[Any], y: Sequence[Any], **more: Any) -> Trace:
    return {"type": "scatter", "mode": "lines", "name": name, "x": list(x), "y": list(y), **more}


def bars(name: str, x: Sequence[Any], y: Sequence[Any], **more: Any) -> Trace:
    return {"type": "bar", "name": name, "x": list(x), "y": list(y), **more}


def chart(title: str, traces: Sequence[Trace], x: str = "", y: str = "", **layout: Any) -> Markup:
    """A Plotly figure. Plotly reads tags in its labels, so users' text belongs in tables, not here."""
    for axis, name in (("xaxis", x), ("yaxis", y)):
        layout[axis] = {"title": {"text": name}, "automargin": True, "gridcolor": "#eaeef2", **layout.get(axis, {})}
    layout = {
        "colorway": COLOURS,
        "margin": {"l": 50, "r": 12, "t": 8, "b": 40},
        "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom"},
        "font": {"family": "system-ui, sans-serif", "size": 12},
        **layout,
    }
    return Markup(
        '<figure><figcaption>{}</figcaption><div class="chart"></div>'
        '<script type="application/json">{}</script></figure>'
    ).format(title, htmlsafe_json_dumps({"data": traces, "layout": layout}))
