"""Minutes of traffic in which many things happen, each at a host of its own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from floodwall.records.addresses import V4, Target
from floodwall.records.schema import Array
from floodwall.simulation.attacks import VECTORS, Attack, launch
from floodwall.simulation.conversations import EPOCH, one_of
from floodwall.simulation.innocents import INNOCENTS, visitors
from floodwall.simulation.scene import HOST, Scene
from floodwall.sources.packets.packet import PACKET, in_time_order

LOW, HIGH = (600.0, 2000.0), (4000.0, 12_000.0)  # packets a second
SLOW_ATTACK_SHARE = 0.1  # of those rates
LEARNED_SHARE = 0.25  # of a scenario is given to `floodwall learn`
SCENARIO_PLANS = 22  # at most, which bounds the memory
FIRST_ONSET, LAST_ONSET = 4, 16  # seconds after the learned part, and before the end
CARPETS = {"SYN flood over a prefix": "SYN flood", "reflection over a prefix": "reflection"}
BESIDE = {"SYN flood on a busy server": "SYN flood", "reflection on a resolver": "DNS reflection"}
ATTACKS = (*VECTORS, *CARPETS, *BESIDE)
KNOWN_BY_SHAPE = ("SYN flood", "SYN-ACK reflection", "reflection", "ping flood", "fragment flood", *CARPETS)


class Plan(NamedTuple):
    name: str  # of an attack or an innocent
    rate: float  # packets a second
    is_new: bool = False  # its host has not been learned, and it is there from the start
    seconds: float | None = None  # of an attack; by default, long enough to be caught late


@dataclass(frozen=True)
class Situation:
    name: str
    victim: Target
    onset: float  # seconds, on the scenario's clock
    attack: Attack | None = None
    is_low: bool = False  # its rate
    is_anywhere: bool = False  # an incident anywhere in the victim counts


@dataclass(frozen=True)
class Scenario:
    situations: list[Situation]
    learned: Array  # ordinary packets, from before the others
    packets: Array
    attack: Array  # those among them that are an attack's, or answer one


def draw_attack(vector: str, scene: Scene, rate: float) -> Attack:
    """As the tools and botnets in use send it."""
    rng, is_reflected = scene.rng, "reflection" in vector
    if VECTORS[vector].connects:
        rate *= SLOW_ATTACK_SHARE if vector == "slow attack" else 1
        return Attack(vector, rate, senders=one_of(rng, [1, 10, 50, 200]), seconds=12)
    senders = one_of(rng, [100, 3000] if is_reflected else [0, 0, 40, 1000])
    senders = 1 if vector in ("SYN flood", "ping flood") and rng.random() < 0.25 else senders
    return Attack(
        vector,
        rate,
        senders,
        size=int(scene.log_uniform(50 if is_reflected else 1, 1400)),
        vary=one_of(rng, [0, 0, 300]) * (vector != "answered UDP flood"),
        seconds=10 if rate < HIGH[0] else 4,
        errors=one_of(rng, [0, 0.03, 0.08]) * (vector in ("reflection", "DNS reflection")),
        many_ports=rng.random() < 0.3 and (senders != 1 or rate > HIGH[0] * 2),
        same_flows=vector in ("UDP flood", "ACK or RST flood", "TCP data with no connection") and rng.random() < 0.4,
    )


def _attack(name: str, scene: Scene, onset: float, rate: float, seconds: float | None) -> Attack:
    attack = draw_attack((CARPETS | BESIDE).get(name, name), scene, rate)
    attack = replace(attack, seconds=seconds or attack.seconds)
    if name in CARPETS:
        attack = replace(attack, host_bits=one_of(scene.rng, [8, 10, 12, 16]), senders=3000, errors=0)
    elif name == "SYN flood on a busy server":
        INNOCENTS["busy web server"].build(scene, 1500, -2)
    elif name == "reflection on a resolver" or name == "DNS query flood":
        INNOCENTS["resolver" if name in BESIDE else "DNS server"].build(scene, scene.log_uniform(30, 200), -2)
    launch(scene, attack, onset)
    return attack


def between(parts: Iterable[Array], start: float, end: float) -> Array:
    """As a tap sees them that starts in the middle of things."""
    packets = np.concatenate([np.empty(0, PACKET), *parts], dtype=PACKET)
    return packets.compress((packets["time"] >= (EPOCH + start) * 1e6) & (packets["time"] < (EPOCH + end) * 1e6))


def host_number(number: int) -> int:
    """The first is HOST. Each other is in a /16 of its own, in which no peer is."""
    return V4 | 240 << 24 | number << 16 | HOST & 0xFFFF if number else HOST


def scenario(plans: Sequence[Plan], rng: np.random.Generator, seconds: float) -> Scenario:
    """Each plan is played at a host of its own, which also has a few ordinary visitors."""
    start, situations = LEARNED_SHARE * seconds, []
    learned, watched, attacks = list[Array](), list[Array](), list[Array]()
    for number, (name, rate, is_new, lasts) in enumerate(plans):
        scene, innocent = Scene(rng, seconds, host_number(number)), INNOCENTS.get(name)
        onset = start if is_new else rng.uniform(start + FIRST_ONSET, max(seconds - LAST_ONSET, start + FIRST_ONSET))
        visitors(scene, scene.log_uniform(1, 12))
        if innocent:
            innocent.build(scene, rate, -2 if innocent.is_steady else onset)
            situations.append(Situation(name, Target(0, scene.host), onset))
        else:
            attack = _attack(name, scene, onset, rate, lasts)
            victim = Target(0, scene.host).widened(attack.host_bits)
            situations.append(Situation(name, victim, onset, attack, is_low=rate < HIGH[0]))
        learned += [] if is_new else [between(scene.ordinary, 0, start)]
        watched.append(between(scene.ordinary, start, seconds))
        attacks.append(between(scene.attack, start, seconds))
    return Scenario(
        situations,
        in_time_order(between(learned, 0, start)),
        in_time_order(*watched, *attacks),
        between(attacks, 0, seconds),
    )


def plans_of_every_kind(rng: np.random.Generator, left_out: Sequence[str] = ()) -> list[list[Plan]]:
    """For a few scenarios: each innocent once, and each attack at a low rate and at a high one."""
    kinds = [(name, rates, name in KNOWN_BY_SHAPE) for name in ATTACKS for rates in (LOW, HIGH)]
    kinds += [(name, innocent.rates, not innocent.must_be_learned) for name, innocent in INNOCENTS.items()]
    plans = [
        Plan(name, Scene(rng).log_uniform(*rates), is_new=may_be_new and rng.random() < 0.3)
        for name, rates, may_be_new in kinds
        if name not in left_out
    ]
    count = len(plans) // SCENARIO_PLANS + 1
    return [plans[first::count] for first in range(count)]
