"""An attacker who looks for the strongest flood that opens no incident in ten seconds, on a quiet host."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np

from floodwall.detection.judges import Judge
from floodwall.learning.incidents.cases import Cases, play
from floodwall.learning.incidents.outcomes import outcomes_of
from floodwall.records.addresses import Target
from floodwall.records.schema import Array
from floodwall.simulation.attacks import VECTORS, Attack, launch
from floodwall.simulation.innocents import visitors
from floodwall.simulation.scenarios import Scenario, Situation, between, host_number
from floodwall.simulation.scene import Scene
from floodwall.sources.packets.packet import in_time_order
from floodwall.support.parallel import on_threads
from floodwall.support.progress import track

SECONDS, ONSET = 10, 4
AIM_PACKETS, AIM_MEGABITS = 5000, 50  # a second; a flood's strength is its larger share of these
FIRST_RATES, MAX_RATE = (700, 5000), 30_000
TRIES = 3  # in a round, for each vector and judge
SENDERS, HOST_BITS = (1, 2, 3, 5, 8, 12, 20, 40, 200, 3000, 0), (0, 0, 0, 2, 4, 8, 12)
KNOBS = 8


@dataclass(frozen=True)
class Evasion:
    attack: Attack
    packets: float  # a second into its busiest /24, like the megabits
    megabits: float

    @property
    def strength(self) -> float:
        return max(self.packets / AIM_PACKETS, self.megabits / AIM_MEGABITS)


def _attack(vector: str, rate: float, knobs: Array) -> Attack:
    senders, size, vary, ports, flows, spread, ramp, duty = knobs.clip(0, 0.999).tolist()
    return Attack(
        vector,
        min(rate, MAX_RATE),
        senders=SENDERS[int(senders * len(SENDERS))],
        size=int(size**2 * 1473),
        vary=int(max(2 * vary - 1, 0) * 1400),
        many_ports=ports > 0.5,
        same_flows=flows > 0.5,
        host_bits=HOST_BITS[int(spread * len(HOST_BITS))],
        ramp=max(2 * ramp - 1, 0) * SECONDS,
        duty=min(0.1 + 2 * duty, 1),
        seconds=SECONDS,
    )


def _staged(attacks: Sequence[Attack], rng: np.random.Generator) -> tuple[Scenario, list[Evasion]]:
    """All at once, each on a network of its own. Any incident there is a failure, whatever victim it names."""
    scenes = [Scene(rng, ONSET + SECONDS, host_number(number)) for number in range(len(attacks))]
    situations, sent = [], []
    for scene, attack in zip(scenes, attacks, strict=True):
        visitors(scene, 5)
        launch(scene, attack, ONSET)
        situations.append(Situation(attack.vector, Target(0, scene.host).widened(16), ONSET, attack, is_anywhere=True))
        packets = between(scene.attack, ONSET, ONSET + SECONDS)
        sizes = packets["size"][packets["dst_lo"] >> np.uint64(8) == scene.host >> 8]
        sent.append(Evasion(attack, len(sizes) / SECONDS, 8 * int(sizes.sum()) / 1e6 / SECONDS))
    ordinary = [part for scene in scenes for part in scene.ordinary]
    attack_packets = between((part for scene in scenes for part in scene.attack), ONSET, ONSET + SECONDS)
    learned, watched = between(ordinary, 0, ONSET - 1), between(ordinary, ONSET - 1, ONSET + SECONDS)
    scenario = Scenario(situations, in_time_order(learned), in_time_order(watched, attack_packets), attack_packets)
    return scenario, sent


def _played(staged: tuple[Scenario, list[Evasion]]) -> tuple[Cases, list[Evasion]]:
    scenario, sent = staged
    return play(scenario, "both ways"), sent


def search(
    judges: Mapping[str, Judge], rounds: int, rng: np.random.Generator, left_out: Sequence[str] = ()
) -> tuple[dict[str, dict[str, Evasion]], list[Cases]]:
    """The strongest evasion of each judge by each vector, and all that was tried.

    Each round changes a few knobs of each judge's best evasion so far, and raises its rate. All judges meet each try.
    """
    vectors, tried = [vector for vector in VECTORS if vector not in left_out], []
    best: dict[tuple[str, str], tuple[Evasion, Array]] = {}
    for _ in track(range(rounds), "Searching for evasions", "round"):
        plans = []
        for key in [(name, vector) for name in judges for vector in vectors] * TRIES:
            knobs, rate = rng.random(KNOBS), float(np.exp(rng.uniform(*np.log(FIRST_RATES))))
            if key in best:
                knobs = np.where(rng.random(KNOBS) < rng.choice([0, 0.25, 0.6]), knobs, best[key][1])
                rate = best[key][0].attack.rate * rng.uniform(1.1, 2.5)
            plans.append((_attack(key[1], rate, knobs), knobs))
        parts = list(batched(plans, len(vectors), strict=True))  # which bounds the memory and overloads nothing
        staged = (_staged([attack for attack, _ in part], rng) for part in parts)  # on this thread, so draws keep order
        for part, (played, sent) in zip(parts, on_threads(_played, staged), strict=True):
            tried.append(played)
            for name, judge in judges.items():
                for outcome, evasion, (_, knobs) in zip(outcomes_of(judge, played), sent, part, strict=False):
                    known = best.get(key := (name, evasion.attack.vector))
                    if outcome.delay is None and (not known or evasion.strength > known[0].strength):
                        best[key] = (evasion, knobs)
    return {name: {one: best[name, one][0] for one in vectors if (name, one) in best} for name in judges}, tried
