"""The demo's floods, one conversation of each. The attacker is the client."""

from collections.abc import Callable

import numpy as np

from floodwall.records.flows import ACK, RST, SYN
from floodwall.simulation.conversations import CLIENT, SERVER, WINDOWS, Conversations

SEARCH_PAGE = 11_595  # bytes; the costly page that HTTP floods ask for, and some visitors too

# A reflector's port, and the shortest and longest answers it is made to give.
AMPLIFIERS = {53: (900, 1472), 123: (440, 468), 161: (500, 1472), 389: (1200, 1472), 1434: (380, 700), 1900: (280, 400)}


def syn(talk: Conversations, one_tool: bool = False) -> None:
    """The victim answers some, again and again, and nobody completes the handshake."""
    talk.server_port = 80
    talk.window = talk.rng.choice([*WINDOWS, 512, 1024, 5840, 5840], 1 if one_tool else talk.count)
    talk.send(CLIENT, flags=SYN, after=0)
    answered = talk.chance(0.7)
    talk.send(SERVER, flags=SYN | ACK, times=answered)
    for attempt in range(3):
        answered &= talk.chance(0.85)
        talk.send(SERVER, flags=SYN | ACK, after=2.0**attempt, times=answered, jitter=0.02)
    # A tool that counts through its source ports comes round to each again.
    talk.send(CLIENT, flags=SYN, after=talk.spread(12, 0.3), times=talk.chance(0.25) * talk.between(1, 4))


def udp(talk: Conversations) -> None:
    talk.udp(talk.between(1, 65535))
    length = talk.rng.choice([64, 330, 512, 1024, 1400], talk.count)
    talk.send(CLIENT, length, 0)
    talk.send(CLIENT, length, talk.spread(0.01, 0.8), times=talk.between(0, 8), vary=talk.chance(0.5) * 60, jitter=0.7)


def reflection(talk: Conversations, ports: tuple[int, ...] = tuple(AMPLIFIERS)) -> None:
    """Answers to questions that the victim never asked."""
    talk.udp(talk.between(1024, 65535))
    which = talk.rng.integers(len(ports), size=talk.count)
    talk.client_port = np.array(ports)[which]
    shortest, longest = np.array([AMPLIFIERS[port] for port in ports])[which].T
    talk.send(CLIENT, shortest, talk.spread(0.002, 1), times=talk.between(1, 4), vary=longest - shortest)


def http(talk: Conversations) -> None:
    """Real connections that ask for a costly page, with scant headers, and hang up."""
    talk.server_port = 80
    talk.handshake()
    talk.fetch(talk.between(20, 180), SEARCH_PAGE)
    talk.send(CLIENT, flags=RST, after=talk.spread(0.01, 1))


FAMILIES: dict[str, Callable[[Conversations], None]] = {"syn": syn, "udp": udp, "reflection": reflection, "http": http}
