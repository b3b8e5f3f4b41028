"""Attacks with all their knobs, for scenarios to draw and for an attacker to search."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from floodwall.records.flows import ACK, PSH, RST, SYN
from floodwall.records.hashing import mix
from floodwall.records.schema import FRAGMENT, ICMP, Array
from floodwall.records.vectors import DNS, QUIC, REFLECTORS
from floodwall.simulation import floods
from floodwall.simulation.arrivals import poisson
from floodwall.simulation.conversations import CLIENT, SERVER, Conversations, one_of
from floodwall.simulation.scene import Scene

UNREACHABLE = 3  # the type of that ICMP error
PULSE = 2.0  # seconds from one to the next


@dataclass(frozen=True)
class Attack:
    vector: str  # a key of VECTORS
    rate: float  # packets a second towards the victim, at full strength
    senders: int = 0  # 0 is a new address each time
    size: int = 0  # of each payload
    vary: int = 0  # bytes that may be added to it
    many_ports: bool = False  # at the victim
    same_flows: bool = False  # each sender keeps to one source port
    host_bits: int = 0  # 8 spreads it over a /24
    ramp: float = 0  # seconds to full strength
    duty: float = 1  # the share of the time for which it sends
    seconds: float = 10
    errors: float = 0  # ICMP errors that come with each packet


Script = Callable[[Conversations, Attack], None]


def _segments(talk: Conversations, attack: Attack, flags: int, has_data: bool = False) -> None:
    talk.send(CLIENT, max(attack.size, 10) * has_data, 0, flags, vary=attack.vary * has_data)
    is_open = flags == SYN and not attack.many_ports
    talk.send(SERVER, flags=SYN | ACK if is_open else RST, times=int(talk.rng.random() < 0.6 and flags != RST))


def _stray(talk: Conversations, attack: Attack) -> None:
    _segments(talk, attack, one_of(talk.rng, [ACK, ACK, RST, 0]))


def _syn_acks(talk: Conversations, attack: Attack) -> None:
    talk.client_port, talk.server_port = 443, talk.client_port
    _segments(talk, attack, SYN | ACK)


def _blind_acks(talk: Conversations, _: Attack) -> None:
    talk.send(CLIENT, flags=SYN, after=0)
    talk.send(SERVER, flags=SYN | ACK)
    talk.send(CLIENT, after=0.02)


def _datagrams(talk: Conversations, attack: Attack, port: int | None = None, answered: float = 0) -> None:
    talk.udp(port or (talk.server_port if attack.many_ports else 27_000))
    talk.send(CLIENT, attack.size, 0, vary=attack.vary)
    talk.send(SERVER, 110, times=talk.chance(answered))


def _reflection(talk: Conversations, attack: Attack, ports: tuple[int, ...]) -> None:
    talk.client_port = talk.rng.choice(ports)
    _datagrams(talk, attack)


def _queries(talk: Conversations, attack: Attack) -> None:
    talk.udp(DNS)
    talk.send(CLIENT, 30 + attack.size // 30, 0, vary=attack.vary // 20)
    talk.send(SERVER, 110, times=talk.chance(one_of(talk.rng, [0.6, 1])))


def _quic_openings(talk: Conversations, _: Attack) -> None:
    talk.udp(QUIC)
    talk.send(CLIENT, 1200, 0)
    talk.send(SERVER, 1200, times=int(talk.rng.random() < 0.5))


def _portless(talk: Conversations, attack: Attack, protocol: int) -> None:
    talk.protocol = protocol
    talk.send(CLIENT, attack.size, 0, vary=attack.vary)
    talk.send(SERVER, attack.size, times=int(protocol == ICMP and talk.rng.random() < 0.6))


def _connections(talk: Conversations, _: Attack) -> None:
    floods.http(talk)


def _requests(talk: Conversations, attack: Attack) -> None:
    talk.handshake()
    for _ in range(20):
        talk.fetch(200 + attack.size // 4, 600, 0.1)
    talk.close(0.01)


def _slow_headers(talk: Conversations, _: Attack) -> None:
    talk.server_port = 80
    talk.handshake()
    for after in (0.001, 5, 5):
        talk.send(CLIENT, 12, after, PSH | ACK, vary=10)
        talk.send(SERVER)


@dataclass(frozen=True)
class Way:
    script: Script
    packets: float = 1  # that one of its conversations sends
    connects: bool = False  # so that its senders are real, and a sample does not show it


VECTORS: dict[str, Way] = {
    "SYN flood": Way(partial(_segments, flags=SYN)),
    "SYNs with blind ACKs": Way(_blind_acks, 2),
    "SYN-ACK reflection": Way(_syn_acks),
    "ACK or RST flood": Way(_stray),
    "TCP data with no connection": Way(partial(_segments, flags=PSH | ACK, has_data=True)),
    "UDP flood": Way(_datagrams),
    "answered UDP flood": Way(partial(_datagrams, answered=0.8)),
    "reflection": Way(partial(_reflection, ports=tuple(port for port in REFLECTORS if port != DNS))),
    "DNS reflection": Way(partial(_reflection, ports=(DNS,))),
    "QUIC reflection": Way(partial(_reflection, ports=(QUIC,))),
    "reflection from any port": Way(partial(_reflection, ports=(502, 5060, 6881, 30_718, 33_848))),
    "DNS query flood": Way(_queries),
    "QUIC flood": Way(_quic_openings),
    "ping flood": Way(partial(_portless, protocol=ICMP)),
    "fragment flood": Way(partial(_portless, protocol=FRAGMENT)),
    "GRE flood": Way(partial(_portless, protocol=47)),
    "connection flood": Way(_connections, 7, connects=True),
    "request flood": Way(_requests, 44, connects=True),
    "slow attack": Way(_slow_headers, 5, connects=True),
}


def _starts(rng: np.random.Generator, attack: Attack, way: Way) -> Array:
    starts = poisson(rng, attack.rate / way.packets, 0, attack.seconds)
    is_sent = (starts % PULSE <= attack.duty * PULSE) & (rng.random(len(starts)) * attack.ramp <= starts)
    return starts[is_sent]


def launch(scene: Scene, attack: Attack, onset: float) -> None:
    way = VECTORS[attack.vector]
    starts = onset + _starts(scene.rng, attack, way)
    senders, victims = scene.peers(len(starts), attack.senders), scene.around(len(starts), attack.host_bits)
    talk = Conversations(scene.rng, starts, senders, victims)
    talk.window = scene.rng.choice([512, 1024, 5840, 64240])
    if attack.same_flows and not way.connects:
        talk.client_port = 1024 + mix(senders) % np.uint64(64_000)
    if attack.many_ports and not way.connects:
        talk.server_port = talk.between(1, 65535)
    way.script(talk, attack)
    scene.attack.append(talk.packets())
    if attack.errors:  # from the reflectors that are no longer there
        failed = talk.chance(attack.errors)
        errors = Conversations(scene.rng, starts[failed], scene.peers(failed.sum(), None), victims[failed])
        errors.protocol, errors.icmp_type = ICMP, UNREACHABLE
        errors.send(CLIENT, 28, 0, vary=60)
        scene.attack.append(errors.packets())
