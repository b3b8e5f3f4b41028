"""Whether a model may ship, which model is best, and whether it beats the champion."""

from collections.abc import Mapping
from dataclasses import dataclass

from floodwall.evaluation.trial import Figures
from floodwall.params import GATE_METRICS, GateParams

EQUAL_STRAIN = 0.01
MUCH_FASTER = 1.5  # beyond the noise in a timing, so that reruns pick the same model

TITLES = {
    "recall": "Recall",
    "fpr": "False positives",
    "adv5_recall": "Adv-5 recall",
    "adv9_recall": "Adv-9 recall",
    "adaptive_recall": "Adaptive recall",
    "source_recall": "Recall on source",
    "source_fpr": "False positives on source",
    "family_recall": "Recall on family",
    "floods_in_time": "Floods caught within 1 s",
    "false_incidents": "Incidents on busy benign traffic",
}


def _is_ceiling(metric: str) -> bool:
    return metric.endswith(("fpr", "incidents"))


def _error(metric: str, value: float) -> float:
    """Lower is better, for every metric."""
    return value if _is_ceiling(metric) else 1 - value


def shown(metric: str, value: float) -> str:
    if metric == "false_incidents":
        return str(value)
    return f"{value:.2%}" if metric.endswith("fpr") else f"{value:.4f}"


@dataclass(frozen=True)
class Check:
    metric: str
    title: str
    value: float
    limit: float

    @property
    def passed(self) -> bool:
        return self.value <= self.limit if _is_ceiling(self.metric) else self.value >= self.limit

    def row(self) -> dict[str, object]:
        """For tables and messages."""
        needs = f"{'at most' if _is_ceiling(self.metric) else 'at least'} {shown(self.metric, self.limit)}"
        return {"gate": self.title, "measured": shown(self.metric, self.value), "needs": needs, "passed": self.passed}


def checks(figures: Figures, gate: GateParams) -> list[Check]:
    """The overall gates, then those for each source and family that has enough rows."""
    found = [Check(metric, TITLES[metric], figures[metric], getattr(gate, metric)) for metric in GATE_METRICS]
    for metric in ("source_recall", "source_fpr", "family_recall"):
        enough = gate.min_benign_rows if metric == "source_fpr" else gate.min_attack_rows
        groups = figures[metric] if len(figures[metric]) > 1 else {}  # a lone group is the overall figure
        found += [
            Check(metric, f"{TITLES[metric]} {name}", rate["value"], getattr(gate, metric))
            for name, rate in groups.items()
            if rate["rows"] >= enough
        ]
    return found


def incident_checks(figures: Figures, gate: GateParams) -> list[Check]:
    return [
        Check(name, TITLES[name], figures[name], getattr(gate, name)) for name in ("floods_in_time", "false_incidents")
    ]


def failures(figures: Figures, gate: GateParams) -> list[Check]:
    return [check for check in checks(figures, gate) if not check.passed]


def strain(figures: Figures, gate: GateParams) -> float:
    """How much of each recall gate's allowance a model uses, on average. The threshold evens out false positives."""
    metrics = [metric for metric in GATE_METRICS if metric != "fpr"]
    return sum((1 - figures[metric]) / max(1 - getattr(gate, metric), 0.001) for metric in metrics) / len(metrics)


def pick_winner(validation: Mapping[str, Figures], speed: Mapping[str, float], gate: GateParams) -> str:
    """Fewest failed gates, then least strain, unless a much faster model is as good. It never sees the test split."""
    ranks = {name: (len(failures(figures, gate)), strain(figures, gate)) for name, figures in validation.items()}
    failed, least = ranks[best := min(ranks, key=ranks.__getitem__)]
    equals = [name for name, rank in ranks.items() if rank <= (failed, least + EQUAL_STRAIN)]
    return max(
        (name for name in equals if speed[name] >= MUCH_FASTER * speed[best]), key=speed.__getitem__, default=best
    )


def regressions(challenger: Figures, champion: Figures, tolerance: Mapping[str, float], gate: GateParams) -> list[str]:
    """Why the champion should stay, from figures on the same validation rows; empty if it should go."""
    worse_by = {
        metric: _error(metric, challenger[metric]) - _error(metric, champion[metric]) for metric in GATE_METRICS
    }
    # A champion that now fails a gate may owe its recall to flagging too much, so it cannot hold out a clear cure.
    cured = {check.metric for check in failures(champion, gate)} - {
        check.metric for check in failures(challenger, gate)
    }
    if any(-worse_by[metric] > tolerance[metric] for metric in cured.intersection(GATE_METRICS)):
        return []
    return [
        f"{TITLES[metric]} is {shown(metric, challenger[metric])} "
        f"against the champion's {shown(metric, champion[metric])}"
        for metric in GATE_METRICS
        if worse_by[metric] > tolerance[metric]
    ]
