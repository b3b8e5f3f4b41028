"""What kind of traffic a flow is. A flood is too much of one kind, and is named and filtered by it."""

from enum import IntEnum

import numpy as np

from floodwall.traffic.flows import HALF_OPEN, MIDSTREAM, UNSOLICITED, handshakes
from floodwall.traffic.normalise import PADDING
from floodwall.traffic.packets import FRAGMENT
from floodwall.traffic.schema import ICMP, ICMP6, TCP, UDP, Array


class Kind(IntEnum):
    ESTABLISHED = 0  # a finished handshake, an answered datagram, or data in mid-stream
    HALF_OPEN = 1
    SYN_ACK = 2  # with no SYN before it and nothing after
    STRAY_TCP = 3
    REPLY = 4  # from a reflector's port, with no question before it
    REQUEST = 5  # to a service's port, unanswered
    STREAM = 6  # one way from port 443, as QUIC downloads look on an inbound tap
    UDP = 7
    ICMP = 8
    FRAGMENT = 9
    OTHER = 10


ANSWERED = 100  # datagrams for each reply, at most; one reply must not make a flood a conversation

REFLECTORS = {
    17: "QOTD", 19: "CharGen", 53: "DNS", 69: "TFTP", 111: "Portmap", 123: "NTP", 137: "NetBIOS", 161: "SNMP",
    389: "CLDAP", 500: "ISAKMP", 520: "RIP", 623: "IPMI", 1194: "OpenVPN", 1434: "MSSQL", 1900: "SSDP",
    3283: "ARMS", 3389: "RDP", 3478: "STUN", 3702: "WS-Discovery", 4500: "ISAKMP", 5353: "mDNS", 5683: "CoAP",
    10001: "Ubiquiti", 11211: "Memcached", 27015: "Steam", 32414: "Plex", 37810: "DHDiscover", 47808: "BACnet",
}  # fmt: skip
SERVICES = {53: "DNS", 123: "NTP", 443: "QUIC", 514: "Syslog", 2055: "NetFlow", 6343: "sFlow", 8125: "StatsD"}

_REFLECTS, _SERVES = (np.isin(np.arange(65536), list(ports)) for ports in (REFLECTORS, SERVICES))
_ERRORS = np.isin(np.arange(256), [3, 11, 12])  # ICMP types, which reflection floods bring with them
ICMP_ERRORS = Kind.ICMP << 16 | 1
_ICMP_ERRORS = ("ICMP error flood", "(icmp[0] = 3 or icmp[0] = 11 or icmp[0] = 12 or (icmp6 and ip6[40] < 128))")

# A kind's name, and the packet filter that matches it.
_KINDS = {
    Kind.ESTABLISHED: ("connection flood", ""),
    Kind.HALF_OPEN: ("SYN flood", "tcp[tcpflags] & (tcp-syn|tcp-ack) = tcp-syn"),
    Kind.SYN_ACK: ("SYN-ACK reflection", "tcp[tcpflags] & (tcp-syn|tcp-ack) = (tcp-syn|tcp-ack)"),
    Kind.STRAY_TCP: ("ACK or RST flood", "tcp[tcpflags] & (tcp-syn|tcp-push) = 0"),
    Kind.REPLY: ("{reflector} reflection", "udp src port {port}"),
    Kind.REQUEST: ("{service} request flood", "udp dst port {port}"),
    Kind.STREAM: ("QUIC reflection", "udp src port 443"),
    Kind.UDP: ("UDP flood", "udp"),
    Kind.ICMP: ("ICMP flood", "(icmp or icmp6)"),
    Kind.FRAGMENT: ("fragment flood", "(ip[6:2] & 0x1fff != 0 or ip6[6] = 44)"),
    Kind.OTHER: ("IP protocol flood", "not (tcp or udp or icmp or icmp6)"),
}


def vectors_of(flows: Array) -> Array:
    """Each flow's vector: its kind in the high 16 bits and the port that defines it, if any, in the low ones."""
    protocol, handshake = flows["protocol"], handshakes(flows)
    tcp, udp, answered = protocol == TCP, protocol == UDP, flows["packets"][:, 1] * ANSWERED >= flows["packets"][:, 0]
    # Data that got an answer, or kept coming.
    flowing = (flows["len_max"][:, 1] > PADDING) | (flows["packets"][:, 0] > 3) & (flows["len_max"][:, 0] > PADDING)
    source, destination = flows["src_port"].astype(np.int32), flows["dst_port"].astype(np.int32)
    message = flows["first_flags"]
    cases: list[tuple[Array, Array | int]] = [
        (handshake == HALF_OPEN, Kind.HALF_OPEN << 16),
        (handshake == UNSOLICITED, Kind.SYN_ACK << 16),
        ((handshake == MIDSTREAM) & ~flowing, Kind.STRAY_TCP << 16),
        (tcp | udp & answered, Kind.ESTABLISHED),
        (udp & _REFLECTS[source] & ~(_SERVES[destination] & (source == destination)), Kind.REPLY << 16 | source),
        (udp & _SERVES[destination], Kind.REQUEST << 16 | destination),
        (udp & (source == 443), Kind.STREAM << 16),
        (udp, Kind.UDP << 16),
        ((protocol == ICMP) & _ERRORS[message] | (protocol == ICMP6) & (message < 128), ICMP_ERRORS),
        ((protocol == ICMP) | (protocol == ICMP6), Kind.ICMP << 16),
        (protocol == FRAGMENT, Kind.FRAGMENT << 16),
    ]
    return np.select([when for when, _ in cases], [then for _, then in cases], Kind.OTHER << 16).astype(np.int32)


def kind_of(vector: int) -> Kind:
    return Kind(vector >> 16)


def _described(vector: int) -> tuple[str, str]:
    return _ICMP_ERRORS if vector == ICMP_ERRORS else _KINDS[kind_of(vector)]


def name_of(vector: int) -> str:
    port = vector & 0xFFFF
    return _described(vector)[0].format(reflector=REFLECTORS.get(port), service=SERVICES.get(port))


def filter_of(vector: int) -> str:
    return _described(vector)[1].format(port=vector & 0xFFFF)
