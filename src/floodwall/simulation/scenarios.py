"""A few seconds at one address: floods, and the busy but innocent traffic that must not be taken for them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from floodwall.simulation import floods, legitimate
from floodwall.simulation.stage import HOST, PREFIX, Script, Stage
from floodwall.simulation.talk import CLIENT, EPOCH, SERVER, Talk, random_hosts
from floodwall.traffic.packets import ACK, PACKET, RST, SYN, in_time_order
from floodwall.traffic.schema import Array


@dataclass(frozen=True)
class Scenario:
    name: str
    packets: Array
    attack: Array  # the attack's own packets; empty if there is none
    spread: bool = False  # the victim is the prefix

    def inbound(self) -> "Scenario":
        """As a tap that sees one direction has it."""
        return replace(self, packets=self.packets.compress(self.packets["dst_lo"] >> np.uint64(8) == PREFIX >> 8))


def _quiet(stage: Stage, rate: float) -> None:
    for script, share in legitimate.MIX.items():
        stage.visit(script, rate * share, outward=stage.rng.random() < 0.5)


def _crowd(stage: Stage, rate: float, start: float = -1, pool: int | None = None, spread: bool = False) -> None:
    stage.visit(
        partial(legitimate.api_call, uniform=stage.rng.random() < 0.5, speaking=stage.rng.choice([0, 0.9, 1, 1])),
        rate,
        start,
        pool,
        spread=spread,
    )
    stage.visit(legitimate.failed_connection, rate * stage.rng.uniform(0, 0.04), start, pool, spread=spread)


def _download(stage: Stage, rate: float) -> None:
    for _ in range(streams := int(stage.rng.choice([1, 1, 4, 16]))):
        talk = Talk(stage.rng, np.array([stage.rng.uniform(-0.3, 1)]), HOST, random_hosts(stage.rng, 1))
        legitimate.download(talk, rate / streams, stage.rng.random() < 0.3)
        stage.ordinary.append(talk.packets())


def _office(stage: Stage, rate: float) -> None:
    for script in (legitimate.api_call, legitimate.lookup, legitimate.quic):
        stage.visit(
            script,
            rate / 3,
            pool=None if script is legitimate.api_call else 30,
            outward=True,
            spread=stage.rng.random() < 0.5,
        )


def _chatter(stage: Stage, rate: float) -> None:
    """Small bursts of the things that floods are made of: scans, peer-to-peer traffic, pings."""
    for name in stage.rng.choice(list(_FLOODS)[:9], 3):
        stage.visit(
            _FLOODS[name](stage),
            rate / 3,
            stage.rng.uniform(-1, 2),
            stage.rng.choice([1, 20, 0]),
            spread=stage.rng.random() < 0.2,
        )


def _tunnel(stage: Stage, rate: float) -> None:
    talk = Talk(stage.rng, np.zeros(1), random_hosts(stage.rng, 1), HOST)
    talk.udp(talk.between(1024, 65535))
    talk.client_port = stage.rng.choice([1194, 4500, 3478, 51820, 20_000])
    talk.protocol = stage.rng.choice([talk.protocol] * 3 + [47, 50])
    talk.send(CLIENT, stage.log_uniform(60, 1400), 1 / rate, times=int(rate * 2), vary=stage.rng.choice([0, 600]))
    talk.send(SERVER, 60, -1.9)
    stage.ordinary.append(talk.packets())


def _collector(stage: Stage, rate: float) -> None:
    for script in (legitimate.clock_sync, legitimate.telemetry, legitimate.export):
        stage.visit(script, rate * stage.log_uniform(0.1, 1), stage.rng.choice([-3, 1.2]))


# Each builds its traffic at a rate drawn from its range: connections, queries or packets a second.
BENIGN: dict[str, tuple[Callable[[Stage, float], None], float, float]] = {
    "flash crowd": (
        lambda stage, rate: _crowd(stage, rate, stage.rng.uniform(0, 2.5), stage.rng.choice([0, 0, 50, 250])),
        500,
        8000,
    ),
    "busy web server": (_crowd, 200, 8000),
    "busy DNS server": (
        lambda stage, rate: stage.visit(
            legitimate.lookup, rate, stage.rng.choice([-1, 1.2]), stage.rng.choice([0, 50, 2000])
        ),
        300,
        20_000,
    ),
    "busy resolver": (
        lambda stage, rate: stage.visit(
            legitimate.lookup, rate, stage.rng.choice([-1, 1.2]), stage.rng.choice([4, 300, 0]), True
        ),
        300,
        12_000,
    ),
    "download": (_download, 5000, 100_000),
    "behind a proxy": (
        lambda stage, rate: _crowd(stage, rate, stage.rng.choice([-1, 1.2]), stage.rng.choice([1, 4, 40])),
        30,
        5000,
    ),
    "server farm": (lambda stage, rate: _crowd(stage, rate, spread=True), 500, 6000),
    "office": (_office, 200, 4000),
    "tunnel": (_tunnel, 500, 12_000),
    "collector": (_collector, 200, 4000),
    "chatter": (_chatter, 60, 280),
}

_FLOODS: dict[str, Callable[[Stage], Script]] = {
    "SYN flood": lambda stage: partial(floods.syn, one_tool=stage.rng.random() < 0.7),
    "UDP flood": lambda stage: partial(
        floods.datagrams, length=stage.log_uniform(1, 1400), vary=stage.rng.choice([0, 0, 500])
    ),
    "reflection": lambda stage: partial(
        floods.datagrams,
        length=stage.log_uniform(50, 1400),
        vary=stage.rng.choice([0, 20, 900]),
        source=stage.rng.choice([19, 123, 161, 389, 1900, 4500, 11211]),
    ),
    "DNS reflection": lambda stage: partial(
        floods.datagrams, length=stage.rng.uniform(700, 1472), vary=stage.rng.choice([0, 600]), source=53
    ),
    "SYN-ACK reflection": lambda stage: partial(floods.segments, flags=SYN | ACK),
    "ACK flood": lambda stage: partial(floods.segments, flags=stage.rng.choice([ACK, RST, 0])),
    "ICMP flood": lambda stage: partial(floods.portless, protocol=1),
    "fragment flood": lambda stage: partial(floods.portless, protocol=44),
    "protocol flood": lambda stage: partial(floods.portless, protocol=47),
    "QUIC reflection": lambda stage: partial(
        floods.datagrams, length=1200, vary=stage.rng.choice([0, 150]), source=443
    ),
    "service flood": lambda stage: partial(
        floods.datagrams, length=stage.rng.uniform(700, 1400), destination=stage.rng.choice([53, 123])
    ),
    "HTTP flood": lambda stage: floods.http,
}
ATTACKS = (
    *_FLOODS,
    "SYN flood on a busy server",
    "SYN flood over a /24",
    "reflection over a /24",
    "reflection on a resolver",
    "hose",
)


def _attack(stage: Stage, name: str, rate: float | None) -> None:
    rng, start = stage.rng, stage.rng.choice([0, stage.rng.uniform(0, 2), stage.rng.uniform(0, 2)])
    if name == "hose":  # a few flows, each very fast
        count, packets = rng.choice([1, 3, 20]), rate or stage.log_uniform(30_000, 80_000)
        talk = Talk(rng, np.full(count, start), random_hosts(rng, count), HOST)
        talk.udp(talk.between(1024, 65535))
        talk.protocol = rng.choice([talk.protocol, talk.protocol, 1, 44])
        talk.send(CLIENT, stage.log_uniform(1, 1400), count / packets, times=int(packets / count))
        stage.attack.append(talk.packets())
        return
    rate = rate or stage.log_uniform(*((600, 3000) if name == "HTTP flood" else (200, 10_000)))
    if "busy server" in name:
        _crowd(stage, min(rate * stage.log_uniform(0.2, 4), 6000))
    elif "resolver" in name:
        stage.visit(legitimate.lookup, stage.log_uniform(500, 4000), pool=300, outward=True)
    vector = name.partition(" on ")[0].partition(" over ")[0]
    # With no ports, or with a port that the kind fixes, many flows need many senders.
    few = [1, 30, 300] if vector in ("SYN flood", "UDP flood", "ACK flood") else [300, 3000]
    pool = rng.choice([3, 10, 25]) if name == "HTTP flood" else rng.choice([0, 0, *few])
    stage.flood(_FLOODS[vector](stage), rate, start, pool, "/24" in name)


def scenario(name: str, rng: np.random.Generator, rate: float | None = None) -> Scenario:
    """The named scenario. Whatever is not given is drawn."""
    stage = Stage(rng)
    if rng.random() < 0.7:
        _quiet(stage, stage.log_uniform(2, 60))
    if name in BENIGN:
        build, low, high = BENIGN[name]
        build(stage, rate or stage.log_uniform(low, high))
    else:
        _attack(stage, name, rate)

    def seen(parts: list[Array]) -> Array:
        """The tap starts in the middle of things."""
        packets = np.concatenate(parts, dtype=PACKET)
        second = packets["time"] / 1e6 - EPOCH
        return packets.compress((second >= 0) & (second < stage.seconds))

    attack = seen(stage.attack)
    return Scenario(name, in_time_order(seen(stage.ordinary), attack), attack, "/24" in name)
