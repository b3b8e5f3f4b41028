"""A small chart with no script, for pages that are written every hour and so must stay small."""

import numpy as np
from markupsafe import Markup

from floodwall.records.schema import Array
from floodwall.reports.page import COLOURS, page


def cumulative(title: str, unit: str, samples: dict[str, Array]) -> Markup:
    """Cumulative distributions on a log axis, where anything below 1 counts as 1."""
    shares = np.linspace(0, 1, 101)
    logs = {
        name: np.log10(np.maximum(np.quantile(values, shares, method="nearest"), 1)) for name, values in samples.items()
    }
    decades = max(int(np.ceil(max(values[-1] for values in logs.values()))), 1)
    lines = [
        (
            name,
            colour,
            " ".join(f"{x / decades * 280:.0f},{(1 - y) * 150:.0f}" for x, y in zip(values, shares, strict=True)),
        )
        for (name, values), colour in zip(logs.items(), COLOURS, strict=False)
    ]
    ticks = [
        (at / decades * 280, f"{10 ** (at % 3)}{['', 'k', 'M', 'G', 'T', 'P', 'E'][at // 3]}")
        for at in range(decades + 1)
    ]
    return Markup(
        page("cumulative.html", title=title, unit={"length": "bytes"}.get(unit, unit), lines=lines, ticks=ticks)
    )
