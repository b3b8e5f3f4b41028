"""Ordinary conversations. Several look like floods one record at a time, as real ones do."""

from collections.abc import Callable

import numpy as np

from floodwall.records.flows import ACK, PSH, RST, SYN
from floodwall.simulation import floods
from floodwall.simulation.conversations import CLIENT, SERVER, Conversations


def web(talk: Conversations) -> None:
    talk.handshake()
    talk.fetch(talk.between(200, 700), talk.spread(3500, 0.3))
    for _ in range(3):
        size = np.minimum(talk.spread(3000, 1.2), 100_000)
        talk.fetch(talk.between(80, 1100), size, talk.spread(0.1, 1.5), talk.chance(0.6))
    talk.close(np.minimum(talk.spread(0.5, 2), 60))


def page(talk: Conversations) -> None:
    """One plain request, by a browser or a script."""
    talk.server_port = 80
    talk.handshake()
    script = talk.chance(0.3)
    request = np.where(script, talk.between(30, 250), talk.between(420, 900))
    searches = talk.chance(0.03) & ~script | talk.chance(0.001)
    talk.fetch(
        request,
        np.where(searches, floods.SEARCH_PAGE, np.minimum(talk.spread(np.where(script, 11_000, 1500), 0.6), 60_000)),
    )
    talk.close(np.minimum(talk.spread(0.05, 2), 60))


def shell(talk: Conversations) -> None:
    talk.server_port = 22
    talk.handshake()
    talk.fetch(talk.between(900, 1400), talk.between(1500, 3000))
    for _ in range(4):
        talk.send(CLIENT, 36, talk.spread(0.3, 0.7), PSH | ACK, talk.between(0, 8), jitter=1)
        talk.send(SERVER, 36, 0.002, PSH | ACK, talk.between(1, 4), vary=600)
    talk.close(talk.spread(2, 1))


def failed_connection(talk: Conversations) -> None:
    """Refused, or retried with the usual back-off and never answered."""
    refused = talk.chance(0.5)
    talk.send(CLIENT, flags=SYN, after=0)
    talk.send(SERVER, flags=RST | ACK, after=talk.rtt, times=refused)
    for attempt in range(3):
        talk.send(CLIENT, flags=SYN, after=2.0**attempt, times=~refused, jitter=0.01)


def lookup(talk: Conversations) -> None:
    """DNS, with the odd large answer and the odd lost one."""
    talk.udp(53)
    question, answered = talk.between(25, 70), talk.chance(0.96)
    talk.send(CLIENT, question, 0)
    talk.send(CLIENT, question, 2, times=~answered * talk.between(0, 2), jitter=0.02)
    talk.send(SERVER, question + talk.spread(60, 1), talk.rtt, times=answered)


def clock_sync(talk: Conversations) -> None:
    talk.udp(123)
    talk.send(CLIENT, 48, 0)
    talk.send(SERVER, 48, talk.rtt)


def quic(talk: Conversations) -> None:
    talk.udp(443)
    talk.send(CLIENT, 1200, 0, vary=150)
    talk.send(SERVER, 1200, 0.0005, times=3, vary=150)
    for _ in range(2):
        talk.send(CLIENT, 30, talk.rtt, times=talk.between(1, 3), vary=500)
        talk.send(SERVER, 1000, 0.001, times=talk.between(1, 12), vary=350)


def call(talk: Conversations) -> None:
    talk.udp(talk.between(10_000, 20_000))
    frame = talk.rng.choice([60, 100, 172], talk.count)
    for _ in range(3):
        for side in (CLIENT, SERVER):
            talk.send(side, frame, 0.02, times=talk.between(3, 25), vary=20)


def tunnel(talk: Conversations) -> None:
    """A VPN or a game: bursts of datagrams that only their answers tell from a flood."""
    floods.udp(talk)
    talk.send(SERVER, talk.between(30, 900), 0.0005, times=talk.between(1, 2) * talk.chance(0.999))


def notification(talk: Conversations) -> None:
    """A zone update or a trap from a server, which only its acknowledgement tells from a reflection."""
    floods.reflection(talk)
    talk.send(SERVER, talk.between(30, 200), 0.0005, times=talk.chance(0.999))


def telemetry(talk: Conversations) -> None:
    """Logs and announcements, which nobody answers."""
    talk.udp(talk.rng.choice([514, 8125], talk.count))
    talk.send(CLIENT, talk.spread(80, 0.4), talk.spread(4, 0.6), times=talk.between(1, 6), vary=40, jitter=0.5)


def export(talk: Conversations) -> None:
    """Full datagrams of flow or metric data every few seconds, which only their pace tells from a flood."""
    talk.udp(talk.rng.choice([2055, 6343], talk.count))
    length = np.where(talk.chance(0.5), talk.rng.choice([512, 1024, 1400], talk.count), talk.between(300, 1400))
    talk.send(CLIENT, length, talk.spread(6, 0.35), times=talk.between(2, 9), vary=talk.chance(0.5) * 70, jitter=0.4)


def api_call(talk: Conversations, uniform: bool = False, speaking: float = 1) -> None:
    """A short exchange, as a crowd makes by the thousand."""
    talk.handshake()
    sizes = [talk.between(60, 900), talk.between(100, 1400)]
    request, reply = (size[:1] for size in sizes) if uniform and talk.count else sizes
    talk.fetch(request, reply, times=talk.chance(speaking))
    # A uniform crowd all ends one way. Some connections are kept open for later.
    ending = talk.rng.choice(3, 1 if uniform else talk.count, p=[0.65, 0.2, 0.15])
    talk.close(talk.spread(talk.rng.choice([0.002, 0.1, 1], np.size(ending)), 0.7), ending == 0)
    talk.send(CLIENT, flags=RST | ACK, after=talk.spread(0.05, 1), times=ending == 1)


# Each kind's share of the conversations on an ordinary network.
MIX: dict[Callable[[Conversations], None], float] = {
    web: 0.13,
    api_call: 0.06,
    page: 0.15,
    lookup: 0.18,
    tunnel: 0.12,
    notification: 0.08,
    quic: 0.07,
    shell: 0.03,
    clock_sync: 0.03,
    call: 0.02,
    telemetry: 0.04,
    export: 0.06,
    failed_connection: 0.03,
}
