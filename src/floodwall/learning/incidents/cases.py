"""Playing traffic once and keeping its evidence, so that any number of judges can be tried on it.

Until a judge first flags a row, nothing that it says has changed the evidence.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from floodwall.detection.baselines import Baselines
from floodwall.detection.evidence import Observer
from floodwall.detection.features import FEATURES
from floodwall.detection.tables import NOWHERE, Table
from floodwall.detection.windows import Step
from floodwall.learning.incidents.views import View, flow_keys, steps_in
from floodwall.records.addresses import Target, without_last_bits
from floodwall.records.schema import Array
from floodwall.simulation.attacks import VECTORS
from floodwall.simulation.conversations import EPOCH
from floodwall.simulation.scenarios import Scenario, Situation

SCHEMA = dict.fromkeys(FEATURES, pl.Float32()) | {
    **{"hi": pl.UInt64(), "lo": pl.UInt64(), "host_bits": pl.Int64()},
    **{"time": pl.Float64(), "attack_share": pl.Float64()},
}
DEADLINES = {"connection flood": 10, "request flood": 10, "slow attack": 15}  # seconds
FROM_PACKETS, FROM_FLOWS, AT_A_LOW_RATE = 1, 3, 10
OTHER_HOSTS = "other hosts"


@dataclass(frozen=True)
class Case:
    """One situation in one view."""

    name: str
    view: str
    is_flood: bool = False
    is_low: bool = False
    is_recorded: bool = False  # its ordinary traffic is real
    deadline: float = 0


@dataclass(frozen=True)
class Cases:
    cases: list[Case]
    rows: pl.DataFrame  # the features, and `case`, `target`, `attack_share` and `delay` from its onset

    @classmethod
    def of(cls, cases: list[Case], rows: pl.DataFrame) -> Cases:
        """Targets become numbers, so that no address is stored."""
        target = pl.struct("hi", "lo", "host_bits").rank("dense").cast(pl.Int64)
        return cls(cases, rows.select(*FEATURES, "attack_share", "delay", pl.col("case").cast(pl.Int64), target=target))

    @classmethod
    def joined(cls, parts: Sequence[Cases]) -> Cases:
        firsts = np.cumsum([0, *(len(part.cases) for part in parts)]).tolist()
        rows = [part.rows.with_columns(pl.col("case") + first) for part, first in zip(parts, firsts, strict=False)]
        return cls([case for part in parts for case in part.cases], pl.concat(rows))


def evidence_in(learned: Iterable[Step], steps: Iterable[Step], attack: Array) -> pl.DataFrame:
    """Every row that would be judged. `attack` has the attack's packets or flows."""
    observer, attacking, parts = Observer(Baselines()), Table(np.dtype([]), len(attack) + 2), []
    attacking.slots(flow_keys(attack), admit=True)
    for step in learned:
        if step.window:
            observer.take_as_usual(step.window)
        if step.paused:
            observer.restart()
    observer.baselines.settle()
    for window in (step.window for step in steps if step.window):
        if evidence := observer.observe(window):
            packets = window.packets[evidence.flow]
            is_attack = attacking.slots(flow_keys(window.flows)[evidence.flow]) != NOWHERE
            share = np.bincount(evidence.row, packets * is_attack) / np.bincount(evidence.row, packets)
            about = {"hi": evidence.hi, "lo": evidence.lo, "host_bits": evidence.host_bits, "attack_share": share}
            parts.append(evidence.features.columns() | about | {"time": np.full(len(share), window.judged / 1e6)})
        observer.learn(window)
    return pl.DataFrame(
        {name: np.concatenate([part[name] for part in parts] or [np.empty(0)]) for name in SCHEMA}, SCHEMA
    )


def can_be_seen(situation: Situation, view: str) -> bool:
    """A sample shows no connection's course, and only the missing replies tell a slow attack from idle visitors."""
    if not (attack := situation.attack) or not VECTORS[attack.vector].connects:
        return True
    return view != "sFlow" and not (view == "inbound" and attack.vector == "slow attack" and attack.senders > 10)


def _case(situation: Situation, view: str, is_recorded: bool) -> Case:
    if not situation.attack:
        return Case(situation.name, view, is_recorded=is_recorded)
    deadline = (
        AT_A_LOW_RATE
        if situation.is_low
        else FROM_PACKETS
        if view in ("both ways", "inbound", "recorded")
        else FROM_FLOWS
    )
    deadline = max(DEADLINES.get(situation.attack.vector, 0), deadline)
    return Case(situation.name, view, True, situation.is_low, is_recorded, deadline)


def _lie_in(target: Target, rows: pl.DataFrame) -> Array:
    hi, lo = without_last_bits(rows["hi"].to_numpy(), rows["lo"].to_numpy(), target.host_bits)
    return (hi == target.hi) & (lo == target.lo)


def cases_of(rows: pl.DataFrame, situations: Sequence[Situation], view: str, is_recorded: bool = False) -> Cases:
    """A flood has the rows that hold some of it on its own victim. The last case has the other ordinary rows."""
    is_ordinary, is_host = (rows["attack_share"] == 0).to_numpy(), (rows["host_bits"] == 0).to_numpy()
    shown = [situation for situation in situations if can_be_seen(situation, view)]
    case, onset = np.where(is_ordinary, len(shown), -1), np.zeros(rows.height)
    for attacked in (situation for situation in situations if situation.attack):  # an incident there is no false one
        case[_lie_in(attacked.victim.widened(16), rows) & (rows["time"].to_numpy() > EPOCH + attacked.onset)] = -1
    for number, situation in enumerate(shown):
        victim, is_near = situation.victim, _lie_in(situation.victim.widened(16), rows)
        on_its_victim = is_near & ~is_host if victim.is_prefix else is_host & _lie_in(victim, rows)
        on_its_victim |= is_near & situation.is_anywhere
        is_its = ~is_ordinary & on_its_victim if situation.attack else is_ordinary & is_near
        case[is_its], onset[is_its] = number, EPOCH + situation.onset
    rows = rows.with_columns(case=case, delay=pl.col("time") - onset).filter(pl.col("case") >= 0)
    others = Case("the recorded traffic" if is_recorded else OTHER_HOSTS, view, is_recorded=is_recorded)
    return Cases.of([*(_case(situation, view, is_recorded) for situation in shown), others], rows)


def play(scenario: Scenario, view: View) -> Cases:
    inside = np.array([situation.victim.lo for situation in scenario.situations], np.uint64)
    learned, steps = (steps_in(view, packets, inside) for packets in (scenario.learned, scenario.packets))
    return cases_of(evidence_in(learned, steps, scenario.attack), scenario.situations, view)
