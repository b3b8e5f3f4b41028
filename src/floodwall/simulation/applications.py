"""Ordinary applications of every make. Each is drawn at random from a family, so that no one protocol is learned."""

from collections.abc import Callable, Sequence

import numpy as np

from floodwall.records.flows import ACK, FIN, PSH, RST, SYN
from floodwall.records.schema import ICMP, Array
from floodwall.simulation.conversations import CLIENT, EPOCH, SERVER, Conversations, one_of, random_hosts
from floodwall.sources.packets.packet import in_time_order

CONVERSATIONS = 12  # of each application
SECONDS = 200  # for which the tap listens; conversations begin before it, and go on after


def _drawn(talk: Conversations, low: float, high: float) -> float:
    """One value for the whole application."""
    return float(np.exp(talk.rng.uniform(np.log(low), np.log(high))))


def _message(talk: Conversations, client: bool, longest: float, after: Array | float, times: Array | int = 1) -> None:
    size = _drawn(talk, 8, longest)
    talk.send(client, size, after, PSH | ACK, times, vary=int(size * talk.rng.choice([0, 0, 0.2, 1])), jitter=0.3)


def _hang_up(talk: Conversations) -> None:
    """Either end may begin, and the last words are often repeated, answered late or reset."""
    first, wait = bool(talk.rng.random() < 0.6), talk.spread(_drawn(talk, 0.002, 60), 1)
    closes = talk.chance(0.85)
    talk.send(first, after=wait, flags=FIN | ACK, times=closes)
    talk.send(not first, after=talk.rtt, times=closes & talk.chance(0.6))
    _message(talk, not first, 100, talk.spread(0.001, 2), closes & talk.chance(one_of(talk.rng, [0, 0, 0.9])))
    talk.send(not first, after=talk.spread(_drawn(talk, 0.0005, 20), 1), flags=FIN | ACK, times=closes)
    talk.send(first, after=talk.rtt, flags=one_of(talk.rng, [ACK, ACK, RST]), times=closes * talk.between(1, 2))


def questions(talk: Conversations) -> None:
    talk.udp(talk.rng.integers(1, 65536))
    pause = _drawn(talk, 0.005, 40)
    for turn in range(talk.rng.choice([1, 1, 1, 2, 6])):
        _message(talk, CLIENT, 1400, talk.spread(pause, 0.5) * bool(turn), one_of(talk.rng, [1, 1, 1, 2]))
        _message(talk, SERVER, 1400, talk.rtt, one_of(talk.rng, [1, 1, 1, 3]))


def announcements(talk: Conversations) -> None:
    """Discovery, heartbeats, and questions to peers that have gone. They are short, and nobody answers."""
    talk.udp(talk.rng.integers(1, 65536))
    times = talk.between(1, one_of(talk.rng, [1, 3, 30]))
    _message(talk, CLIENT, 180, talk.spread(_drawn(talk, 0.05, 40), 0.3), times)


def media(talk: Conversations) -> None:
    talk.udp(talk.rng.integers(1024, 65536))
    gap = _drawn(talk, 0.002, 2)
    for _ in range(4):
        for side in (CLIENT, SERVER):
            _message(talk, side, 1300, gap, talk.between(1, 8))


def pings(talk: Conversations) -> None:
    talk.protocol, gap = ICMP, _drawn(talk, 0.1, 20)
    for _ in range(talk.rng.choice([1, 4])):
        talk.send(CLIENT, after=gap)
        talk.send(SERVER, after=talk.rtt, times=talk.chance(0.6))


def sessions(talk: Conversations, greets: bool = False) -> None:
    talk.handshake()
    _message(talk, SERVER, 200, talk.rtt, int(greets))
    pause = _drawn(talk, 0.002, 30)
    for turn in range(talk.rng.choice([1, 1, 2, 5])):
        reply = np.minimum(talk.spread(_drawn(talk, 10, 8000), 0.7), 30_000)
        talk.fetch(talk.spread(_drawn(talk, 10, 1200), 0.3), reply, talk.spread(pause if turn else 0.001, 0.8))
    _hang_up(talk)


def kept_alive(talk: Conversations) -> None:
    """A connection that outlives the meter's flows, on which one end now and then says a little or nothing."""
    talk.handshake()
    talk.fetch(talk.between(100, 700), talk.between(100, 4000))
    gap, asks, size = _drawn(talk, 10, 70), bool(talk.rng.random() < 0.7), one_of(talk.rng, [0, 1, 30, 90])
    for _ in range(6):
        talk.send(asks, size, gap, ACK | PSH * (size > 1))
        talk.send(not asks, size * (talk.rng.random() < 0.5), talk.rtt)
    _hang_up(talk)


def uploads(talk: Conversations) -> None:
    talk.handshake()
    for _ in range(3):
        talk.send(CLIENT, _drawn(talk, 100, 1500), talk.spread(_drawn(talk, 0.001, 5), 0.5), times=talk.between(1, 6))
        talk.send(SERVER, after=talk.rtt)
    _message(talk, SERVER, 500, talk.rtt)
    _hang_up(talk)


def refusals(talk: Conversations) -> None:
    talk.send(CLIENT, flags=SYN, after=0)
    talk.send(SERVER, flags=RST | ACK, after=talk.rtt)


def lockstep(talk: Conversations) -> None:
    """A transfer over UDP in which each block is acknowledged."""
    talk.udp(talk.rng.integers(1, 65536))
    block = _drawn(talk, 200, 1400)
    for _ in range(talk.rng.integers(1, 12)):
        talk.send(CLIENT, block, talk.rtt)
        talk.send(SERVER, 4, talk.rtt)


def greetings(talk: Conversations) -> None:
    """A session in which the server speaks first, as mail's does."""
    sessions(talk, greets=True)


Family = Callable[[Conversations], None]
TRAINED_ON: Sequence[Family] = (
    *(questions, questions, announcements, announcements, media, pings),
    *(sessions, sessions, sessions, kept_alive, uploads, refusals),
)
KEPT_OUT: Sequence[Family] = (lockstep, greetings)


def applications(families: Sequence[Family], count: int, rng: np.random.Generator) -> Array:
    """The packets of this many applications."""
    parts = []
    for number in range(count):
        starts = rng.uniform(-SECONDS / 10, SECONDS, CONVERSATIONS)
        talk = Conversations(rng, starts, random_hosts(rng, CONVERSATIONS), random_hosts(rng, CONVERSATIONS))
        talk.rtt = talk.spread(_drawn(talk, 0.0003, 0.3), 0.5)
        families[number % len(families)](talk)
        parts.append(talk.packets())
    packets = in_time_order(*parts)
    return packets[(packets["time"] >= EPOCH * 1e6) & (packets["time"] < (EPOCH + SECONDS) * 1e6)]
