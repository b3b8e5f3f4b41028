"""Busy but innocent traffic that must not be taken for a flood. Rates are packets a second."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from floodwall.records.addresses import V4
from floodwall.records.flows import ACK, PSH, RST, SYN
from floodwall.records.schema import Array
from floodwall.records.vectors import QUIC
from floodwall.simulation import legitimate
from floodwall.simulation.arrivals import poisson
from floodwall.simulation.conversations import CLIENT, MSS, SERVER, Conversations, one_of, random_hosts
from floodwall.simulation.scene import Scene

EVENT = 10  # seconds, for those that begin and end
CALL_PACKETS = 6  # that a short connection sends


def visitors(scene: Scene, connections: float, start: float = -2, end: float | None = None) -> None:
    scene.visit(legitimate.api_call, connections, start, end=end)


def _crowd(scene: Scene, rate: float, onset: float, pool: int = 0, spread: bool = False, lasts: bool = False) -> None:
    script = partial(legitimate.api_call, uniform=scene.rng.random() < 0.5, speaking=one_of(scene.rng, [0.8, 1, 1]))
    connections, end = rate / CALL_PACKETS, None if lasts else onset + EVENT
    scene.visit(script, connections, onset, pool, spread=spread, end=end)
    scene.visit(legitimate.failed_connection, connections * scene.rng.uniform(0, 0.04), onset, spread=spread, end=end)


def _quic_crowd(scene: Scene, rate: float, onset: float) -> None:
    scene.visit(legitimate.quic, rate / 5, onset, end=onset + EVENT)


def _streams(scene: Scene, count: int, onset: float, host: int | None = None) -> Conversations:
    starts = onset + scene.rng.uniform(0, 0.2, count)
    return Conversations(scene.rng, starts, random_hosts(scene.rng, count), host or scene.host)


def _flowing(scene: Scene, talk: Conversations, starts: Array, size: int, vary: int, back: float) -> None:
    """The datagrams of `talk`'s conversations, at random over `starts`, of which a share is answered."""
    who = scene.rng.integers(talk.count, size=len(starts))
    each = Conversations(scene.rng, starts, talk.clients[who], talk.servers[who])
    each.client_port, each.server_port = (
        np.resize(port, talk.count)[who] for port in (talk.client_port, talk.server_port)
    )
    each.protocol = talk.protocol
    each.send(CLIENT, size, 0, vary=vary)
    each.send(SERVER, 40, 0.001, times=each.chance(back), vary=100)
    scene.ordinary.append(each.packets())


def _download(scene: Scene, rate: float, onset: float, over_quic: bool) -> None:
    talk = _streams(scene, one_of(scene.rng, [1, 1, 4, 8]), onset)
    talk.clients, talk.servers = talk.servers, talk.clients
    if over_quic:
        talk.udp(QUIC)
    else:
        talk.handshake()
    talk.send(CLIENT, 300, flags=PSH | ACK)
    for _ in range(30):
        talk.send(SERVER, MSS, talk.count / rate, times=int(rate / 10 / talk.count))
        talk.send(CLIENT, 30 * over_quic, after=0, times=int(rate / 100 / talk.count) + 1)
    scene.ordinary.append(talk.packets())


def _multicast(scene: Scene, rate: float, onset: float) -> None:
    talk = _streams(scene, one_of(scene.rng, [1, 2]), onset, V4 | 239 << 24 | scene.host & 0xFFFFFF)
    talk.udp(5004)
    _flowing(scene, talk, poisson(scene.rng, rate, onset, onset + 3), one_of(scene.rng, [30, 1316]), 0, 0)


def _steady(scene: Scene, rate: float, onset: float, senders: list[int], size: int, vary: int, back: float) -> None:
    talk = _streams(scene, one_of(scene.rng, senders), onset)
    talk.udp(scene.rng.choice([4500, 12_201, 27_015, 51_820]))
    _flowing(scene, talk, poisson(scene.rng, rate, onset, scene.seconds), size, vary, back)


def _lookups(scene: Scene, rate: float, onset: float, pools: list[int], outward: bool) -> None:
    scene.visit(legitimate.lookup, rate, onset, one_of(scene.rng, pools), outward)


def _poller(scene: Scene, rate: float, onset: float) -> None:
    def poll(talk: Conversations) -> None:
        talk.udp(161)
        talk.client_port = 40_000
        talk.send(CLIENT, 60, 0, vary=20)
        talk.send(SERVER, 100, talk.rtt, vary=900)

    scene.visit(poll, rate, onset, 2000, outward=True)


def _probes(scene: Scene, rate: float, onset: float, host_bits: int) -> None:
    count = min(int(rate * EVENT), 1 << (host_bits or 14))
    order = scene.rng.permutation(count).astype(np.uint64)
    hosts = np.uint64(scene.host >> host_bits << host_bits) + order * np.uint64(host_bits > 0)
    talk = Conversations(scene.rng, onset + np.arange(count) / rate, random_hosts(scene.rng, 1)[0], hosts)
    talk.server_port = 22 if host_bits else order + 1
    talk.client_port = 50_000 if scene.rng.random() < 0.7 else talk.client_port
    talk.send(CLIENT, flags=SYN, after=0)
    talk.send(SERVER, flags=RST | ACK, times=talk.chance(one_of(scene.rng, [0, 1])))
    scene.ordinary.append(talk.packets())


def _service_down(scene: Scene, rate: float, onset: float) -> None:
    def retry(talk: Conversations) -> None:
        for after in (0, 1, 2, 4):
            talk.send(CLIENT, flags=SYN, after=after, jitter=0.01)

    visitors(scene, rate / CALL_PACKETS, end=onset)
    scene.visit(retry, rate / CALL_PACKETS, onset, end=onset + EVENT)


def _office(scene: Scene, rate: float, onset: float) -> None:
    for script, pool in ((legitimate.api_call, 0), (legitimate.lookup, 30), (legitimate.quic, 30)):
        scene.visit(script, rate / 20, onset, pool, outward=True, spread=True)


@dataclass(frozen=True)
class Innocent:
    build: Callable[[Scene, float, float], None]  # from a rate and an onset
    rates: tuple[float, float]
    is_steady: bool = False  # it is there from the start
    must_be_learned: bool = False  # with no history, it has the shape of a flood


INNOCENTS = {
    "flash crowd": Innocent(_crowd, (3000, 15_000)),
    "QUIC crowd": Innocent(_quic_crowd, (1500, 5000)),
    "TCP download": Innocent(partial(_download, over_quic=False), (5000, 40_000)),
    "QUIC download": Innocent(partial(_download, over_quic=True), (5000, 40_000)),
    "multicast feed": Innocent(_multicast, (2000, 40_000)),
    "port scan": Innocent(partial(_probes, host_bits=0), (300, 3500)),
    "sweep": Innocent(partial(_probes, host_bits=14), (500, 10_000)),
    "service down": Innocent(_service_down, (600, 2400), must_be_learned=True),
    "busy web server": Innocent(partial(_crowd, lasts=True), (400, 2000), is_steady=True),
    "server farm": Innocent(partial(_crowd, spread=True, lasts=True), (400, 2000), is_steady=True),
    "office": Innocent(_office, (300, 1500), is_steady=True),
    "DNS server": Innocent(partial(_lookups, pools=[0, 50, 2000], outward=False), (300, 1500), is_steady=True),
    "resolver": Innocent(partial(_lookups, pools=[4, 300, 0], outward=True), (300, 1500), is_steady=True),
    "tunnel": Innocent(partial(_steady, senders=[1, 2], size=80, vary=1300, back=0.5), (400, 3000), is_steady=True),
    "video feed": Innocent(partial(_steady, senders=[1, 4], size=1316, vary=0, back=0), (400, 3000), is_steady=True),
    "game server": Innocent(partial(_steady, senders=[20, 64], size=40, vary=120, back=1), (400, 2000), is_steady=True),
    "log collector": Innocent(
        partial(_steady, senders=[50, 800], size=100, vary=600, back=0), (400, 3000), is_steady=True
    ),
    "poller": Innocent(_poller, (300, 1500), is_steady=True, must_be_learned=True),
    "behind a proxy": Innocent(partial(_crowd, pool=4, lasts=True), (400, 2000), is_steady=True, must_be_learned=True),
}
