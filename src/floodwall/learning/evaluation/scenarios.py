"""Gating the victim model: whole scenarios that it never saw, through the bundle that would ship."""

from dataclasses import dataclass

import numpy as np

from floodwall.detection.events import Event
from floodwall.detection.evidence import exchanged_data
from floodwall.detection.watch import Watch
from floodwall.detection.windows import TICK
from floodwall.learning.evaluation.gates import Check
from floodwall.records.addresses import Target
from floodwall.records.schema import CORE, Array
from floodwall.runtime.bundle import Bundle
from floodwall.runtime.model import Model
from floodwall.simulation.conversations import EPOCH
from floodwall.simulation.legitimate import api_call, lookup
from floodwall.simulation.scenarios import ATTACKS, BENIGN, FEW_FAST_FLOWS, Scenario, scenario
from floodwall.simulation.scene import HOST, Scene
from floodwall.sources.packets.converting import core_of
from floodwall.sources.packets.meter import Meter
from floodwall.sources.packets.packet import in_time_order
from floodwall.support.progress import track
from floodwall.workspace.params import GateParams

MAX_FLAGGED = 0.02
IN_TIME = 1.0  # seconds from a flood's first packet
GATED_RATE = 1000  # flows a second, at least; slower floods are caught too, but not always this soon
# FastNetMon's default limits for a host, and a limit on flows above all that ordinary captures reach.
RATE_LIMITS = {"packets": 20_000, "bits": 1e9, "flows": 1000}


@dataclass(frozen=True)
class Played:
    """How one scenario went."""

    name: str
    flood: bool
    incidents: int
    delay: float | None  # from a flood's first packet to an incident on its victim
    rate_limit: bool  # whether a plain rate limit would have fired

    @property
    def is_gated_flood(self) -> bool:
        """Catching a flood of real connections rests on the record model's knowing it, so that is only reported."""
        return self.flood and self.name != "HTTP flood"

    @property
    def in_time(self) -> bool:
        return self.delay is not None and self.delay <= IN_TIME

    @property
    def is_false_alarm(self) -> bool:
        return not self.flood and self.incidents > 0


def _metered(packets: Array) -> Array:
    return np.concatenate(list(Meter(len(packets)).run([packets])))


def rate_limit_alarm(packets: Array) -> bool:
    """Whether a plain limit on any one destination's rates would fire."""

    def peak(times: Array, hosts: Array, amounts: Array | None = None) -> float:
        _, cell = np.unique(hosts * np.uint64(1 << 20) + (times // TICK).astype(np.uint64), return_inverse=True)
        return float(np.bincount(cell, amounts).max(initial=0) * 1e6 / TICK)

    flows = _metered(packets)
    peaks = {
        "packets": peak(packets["time"], packets["dst_lo"]),
        "bits": peak(packets["time"], packets["dst_lo"], packets["size"] * 8.0),
        "flows": peak(flows["start"], flows["dst_lo"]),
    }
    return any(peaks[name] > limit for name, limit in RATE_LIMITS.items())


def leaves_ordinary_connections_alone(model: Model, threshold: float, seed: int) -> bool:
    """Whether a record model leaves ordinary short connections and lookups alone, open and finished.

    Only its word tells a flood of real connections from a busy proxy. If it cannot be trusted, neither is flagged.
    """
    if not set(model.features) <= set(CORE):
        return False
    scene = Scene(np.random.default_rng([seed, 2]))
    for script in (api_call, api_call, api_call, lookup):
        scene.visit(script, 500, 0)
    packets = in_time_order(*scene.ordinary)
    core = core_of(_metered(packets[packets["time"] < (EPOCH + scene.seconds) * 1e6]))
    return bool((model.score(core) > threshold)[exchanged_data(core)].mean() <= MAX_FLAGGED)


def play(bundle: Bundle, played: Scenario, hold_seconds: float) -> Played:
    events = [event for event in Watch(bundle, hold_seconds).over(played.packets) if isinstance(event, Event)]
    starts = [event for event in events if event.event == "start"]
    host = Target(0, HOST, False)
    right = [event.time for event in starts if event.victim == str(host.prefix if played.spread else host)]
    flood = len(played.attack) > 0
    delay = right[0] - float(played.attack["time"].min()) / 1e6 if flood and right else None
    return Played(played.name, flood, len(starts), delay, rate_limit_alarm(played.packets))


def try_scenarios(bundle: Bundle, each: int, hold_seconds: float, seed: int) -> list[Played]:
    rng, results = np.random.default_rng([seed, 1]), []
    for name in track([*ATTACKS, *BENIGN] * each, "Playing held-out scenarios", "scenario"):
        drawn = name in BENIGN or name == FEW_FAST_FLOWS
        rate = None if drawn else GATED_RATE * rng.uniform(1, 3 if name == "HTTP flood" else 8)
        played = scenario(name, rng, rate)
        results.append(play(bundle, played.inbound() if rng.random() < 0.5 else played, hold_seconds))
    return results


def scenario_checks(played: list[Played], gate: GateParams) -> list[Check]:
    in_time = [one.in_time for one in played if one.is_gated_flood]
    return [
        Check("floods_in_time", float(np.mean(in_time)), gate.floods_in_time),
        Check("false_incidents", sum(one.is_false_alarm for one in played), gate.false_incidents),
    ]
