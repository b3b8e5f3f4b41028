"""A few seconds at one address: floods, and the busy but innocent traffic that must not be taken for them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from floodwall.records.flows import ACK, RST, SYN
from floodwall.records.schema import Array
from floodwall.simulation import floods, legitimate
from floodwall.simulation.conversations import CLIENT, EPOCH, SERVER, Conversations, random_hosts
from floodwall.simulation.scene import HOST, PREFIX, Scene, Script
from floodwall.sources.packets.packet import PACKET, in_time_order


@dataclass(frozen=True)
class Scenario:
    name: str
    packets: Array
    attack: Array  # the attack's own packets; empty if there is none
    spread: bool = False  # the victim is the prefix

    def inbound(self) -> "Scenario":
        """As a tap that sees one direction has it."""
        return replace(self, packets=self.packets.compress(self.packets["dst_lo"] >> np.uint64(8) == PREFIX >> 8))


def _quiet(scene: Scene, rate: float) -> None:
    for script, share in legitimate.MIX.items():
        scene.visit(script, rate * share, outward=scene.rng.random() < 0.5)


def _crowd(scene: Scene, rate: float, start: float = -1, pool: int | None = None, spread: bool = False) -> None:
    scene.visit(
        partial(legitimate.api_call, uniform=scene.rng.random() < 0.5, speaking=scene.rng.choice([0, 0.9, 1, 1])),
        rate,
        start,
        pool,
        spread=spread,
    )
    scene.visit(legitimate.failed_connection, rate * scene.rng.uniform(0, 0.04), start, pool, spread=spread)


def _download(scene: Scene, rate: float) -> None:
    for _ in range(streams := int(scene.rng.choice([1, 1, 4, 16]))):
        talk = Conversations(scene.rng, np.array([scene.rng.uniform(-0.3, 1)]), HOST, random_hosts(scene.rng, 1))
        legitimate.download(talk, rate / streams, scene.rng.random() < 0.3)
        scene.ordinary.append(talk.packets())


def _office(scene: Scene, rate: float) -> None:
    for script in (legitimate.api_call, legitimate.lookup, legitimate.quic):
        scene.visit(
            script,
            rate / 3,
            pool=None if script is legitimate.api_call else 30,
            outward=True,
            spread=scene.rng.random() < 0.5,
        )


def _chatter(scene: Scene, rate: float) -> None:
    """Small bursts of the things that floods are made of: scans, peer-to-peer traffic, pings."""
    for name in scene.rng.choice(list(_FLOODS)[:9], 3):
        scene.visit(
            _FLOODS[name](scene),
            rate / 3,
            scene.rng.uniform(-1, 2),
            scene.rng.choice([1, 20, 0]),
            spread=scene.rng.random() < 0.2,
        )


def _tunnel(scene: Scene, rate: float) -> None:
    talk = Conversations(scene.rng, np.zeros(1), random_hosts(scene.rng, 1), HOST)
    talk.udp(talk.between(1024, 65535))
    talk.client_port = scene.rng.choice([1194, 4500, 3478, 51820, 20_000])
    talk.protocol = scene.rng.choice([talk.protocol] * 3 + [47, 50])
    talk.send(CLIENT, scene.log_uniform(60, 1400), 1 / rate, times=int(rate * 2), vary=scene.rng.choice([0, 600]))
    talk.send(SERVER, 60, -1.9)
    scene.ordinary.append(talk.packets())


def _collector(scene: Scene, rate: float) -> None:
    for script in (legitimate.clock_sync, legitimate.telemetry, legitimate.export):
        scene.visit(script, rate * scene.log_uniform(0.1, 1), scene.rng.choice([-3, 1.2]))


def _flash_crowd(scene: Scene, rate: float) -> None:
    _crowd(scene, rate, start=scene.rng.uniform(0, 2.5), pool=scene.rng.choice([0, 0, 50, 250]))


def _proxy(scene: Scene, rate: float) -> None:
    _crowd(scene, rate, start=scene.rng.choice([-1, 1.2]), pool=scene.rng.choice([1, 4, 40]))


def _lookups(scene: Scene, rate: float, pools: list[int], outward: bool) -> None:
    scene.visit(legitimate.lookup, rate, scene.rng.choice([-1, 1.2]), scene.rng.choice(pools), outward)


# Each builds its traffic at a rate drawn from its range: connections, queries or packets a second.
BENIGN: dict[str, tuple[Callable[[Scene, float], None], float, float]] = {
    "flash crowd": (_flash_crowd, 500, 8000),
    "busy web server": (_crowd, 200, 8000),
    "busy DNS server": (partial(_lookups, pools=[0, 50, 2000], outward=False), 300, 20_000),
    "busy resolver": (partial(_lookups, pools=[4, 300, 0], outward=True), 300, 12_000),
    "download": (_download, 5000, 100_000),
    "behind a proxy": (_proxy, 30, 5000),
    "server farm": (partial(_crowd, spread=True), 500, 6000),
    "office": (_office, 200, 4000),
    "tunnel": (_tunnel, 500, 12_000),
    "collector": (_collector, 200, 4000),
    "chatter": (_chatter, 60, 280),
}

_FLOODS: dict[str, Callable[[Scene], Script]] = {
    "SYN flood": lambda scene: partial(floods.syn, one_tool=scene.rng.random() < 0.7),
    "UDP flood": lambda scene: partial(
        floods.datagrams, length=scene.log_uniform(1, 1400), vary=scene.rng.choice([0, 0, 500])
    ),
    "reflection": lambda scene: partial(
        floods.datagrams,
        length=scene.log_uniform(50, 1400),
        vary=scene.rng.choice([0, 20, 900]),
        source=scene.rng.choice([19, 123, 161, 389, 1900, 4500, 11211]),
    ),
    "DNS reflection": lambda scene: partial(
        floods.datagrams, length=scene.rng.uniform(700, 1472), vary=scene.rng.choice([0, 600]), source=53
    ),
    "SYN-ACK reflection": lambda scene: partial(floods.segments, flags=SYN | ACK),
    "ACK flood": lambda scene: partial(floods.segments, flags=scene.rng.choice([ACK, RST, 0])),
    "ICMP flood": lambda scene: partial(floods.portless, protocol=1),
    "fragment flood": lambda scene: partial(floods.portless, protocol=44),
    "protocol flood": lambda scene: partial(floods.portless, protocol=47),
    "QUIC reflection": lambda scene: partial(
        floods.datagrams, length=1200, vary=scene.rng.choice([0, 150]), source=443
    ),
    "service flood": lambda scene: partial(
        floods.datagrams, length=scene.rng.uniform(700, 1400), destination=scene.rng.choice([53, 123])
    ),
    "HTTP flood": lambda scene: floods.http,
}
FEW_FAST_FLOWS = "a few very fast flows"
ATTACKS = (
    *_FLOODS,
    "SYN flood on a busy server",
    "SYN flood over a /24",
    "reflection over a /24",
    "reflection on a resolver",
    FEW_FAST_FLOWS,
)


def _attack(scene: Scene, name: str, rate: float | None) -> None:
    rng, start = scene.rng, scene.rng.choice([0, scene.rng.uniform(0, 2), scene.rng.uniform(0, 2)])
    if name == FEW_FAST_FLOWS:
        count, packets = rng.choice([1, 3, 20]), rate or scene.log_uniform(30_000, 80_000)
        talk = Conversations(rng, np.full(count, start), random_hosts(rng, count), HOST)
        talk.udp(talk.between(1024, 65535))
        talk.protocol = rng.choice([talk.protocol, talk.protocol, 1, 44])
        talk.send(CLIENT, scene.log_uniform(1, 1400), count / packets, times=int(packets / count))
        scene.attack.append(talk.packets())
        return
    rate = rate or scene.log_uniform(*((600, 3000) if name == "HTTP flood" else (200, 10_000)))
    if "busy server" in name:
        _crowd(scene, min(rate * scene.log_uniform(0.2, 4), 6000))
    elif "resolver" in name:
        scene.visit(legitimate.lookup, scene.log_uniform(500, 4000), pool=300, outward=True)
    vector = name.partition(" on ")[0].partition(" over ")[0]
    # With no ports, or with a port that the kind fixes, many flows need many senders.
    few = [1, 30, 300] if vector in ("SYN flood", "UDP flood", "ACK flood") else [300, 3000]
    pool = rng.choice([3, 10, 25]) if name == "HTTP flood" else rng.choice([0, 0, *few])
    scene.flood(_FLOODS[vector](scene), rate, start, pool, "/24" in name)


def scenario(name: str, rng: np.random.Generator, rate: float | None = None) -> Scenario:
    """The named scenario. Whatever is not given is drawn."""
    scene = Scene(rng)
    if rng.random() < 0.7:
        _quiet(scene, scene.log_uniform(2, 60))
    if name in BENIGN:
        build, low, high = BENIGN[name]
        build(scene, rate or scene.log_uniform(low, high))
    else:
        _attack(scene, name, rate)

    def seen(parts: list[Array]) -> Array:
        """The tap starts in the middle of things."""
        packets = np.concatenate(parts, dtype=PACKET)
        second = packets["time"] / 1e6 - EPOCH
        return packets.compress((second >= 0) & (second < scene.seconds))

    attack = seen(scene.attack)
    return Scenario(name, in_time_order(seen(scene.ordinary), attack), attack, "/24" in name)
