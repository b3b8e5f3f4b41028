"""How a judge does on played cases, beside the judges that it has to beat."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from floodwall.detection.features import FEATURES, Features
from floodwall.detection.judges import THRESHOLD, Judge
from floodwall.learning.incidents.cases import Case, Cases
from floodwall.records.schema import Array

MODEL, RULE = "model", "rule"
# Whole kinds that the model never trains on.
UNSEEN = (
    *("SYNs with blind ACKs", "TCP data with no connection", "reflection from any port"),
    *("QUIC crowd", "video feed", "sweep"),
)
FASTNETMON_PACKETS, FASTNETMON_BITS = 20_000, 1e9  # its defaults for a host, averaged over 5 s
LATEST = 15  # seconds, by which a flood counts as caught at all


def always_attack(features: Features) -> Array:
    return np.ones(len(features.packets))


def by_thresholds(features: Features) -> Array:
    is_over = (features.target_packets > FASTNETMON_PACKETS) | (features.target_bits > FASTNETMON_BITS)
    return is_over & (features.level == 0)


CONTROLS: dict[str, Judge] = {"always attack": always_attack, "FastNetMon's thresholds": by_thresholds}


@dataclass(frozen=True)
class Outcome:
    case: Case
    delay: float | None  # of the first flag, from its onset
    targets: int  # that were flagged

    @property
    def in_time(self) -> bool:
        return self.delay is not None and self.delay <= self.case.deadline

    @property
    def is_caught(self) -> bool:
        return self.delay is not None and self.delay <= LATEST


def outcomes_of(judge: Judge, played: Cases) -> list[Outcome]:
    rows = played.rows
    if rows.height:
        rows = rows.filter(judge(Features.from_columns({name: rows[name].to_numpy() for name in FEATURES})) > THRESHOLD)
    flagged = rows.group_by("case").agg(pl.col("delay").min(), targets=pl.col("target").n_unique())
    found = {number: rest for number, *rest in flagged.rows()}
    return [Outcome(case, *found.get(number, (None, 0))) for number, case in enumerate(played.cases)]


def _share(values: Sequence[bool]) -> float:
    return sum(values) / len(values) if values else 1.0


def caught_by_kind(outcomes: Sequence[Outcome]) -> dict[str, float]:
    names = dict.fromkeys(one.case.name for one in outcomes if one.case.is_flood)
    return {name: _share([one.is_caught for one in outcomes if one.case.name == name]) for name in names}


def figures_of(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """By the names of their gates."""
    floods = [one for one in outcomes if one.case.is_flood]
    return {
        "floods_in_time": _share([one.in_time for one in floods if not one.case.is_low]),
        "low_rate_floods": _share([one.in_time for one in floods if one.case.is_low]),
        "unseen_floods": _share([one.is_caught for one in floods if one.case.name in UNSEEN]),
        "weakest_vector": min(caught_by_kind(floods).values()),
        "false_incidents": sum(one.targets for one in outcomes if not one.case.is_flood),
    }
