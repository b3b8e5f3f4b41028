"""What kind of traffic a flow is. A flood is too much of one kind, and is named and filtered by it."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from floodwall.records.flows import FORWARD, UNKNOWN, Flows, Handshake
from floodwall.records.normalise import PADDING
from floodwall.records.schema import FRAGMENT, ICMP, ICMP6, TCP, UDP, Array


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
QUIC, DNS = 443, 53
LONGEST_HEADERS = 84  # bytes of Ethernet, IP and TCP with the usual options

_NAMES = {
    Kind.ESTABLISHED: "connection flood",
    Kind.HALF_OPEN: "SYN flood",
    Kind.SYN_ACK: "SYN-ACK reflection",
    Kind.STRAY_TCP: "ACK or RST flood",
    Kind.REPLY: "{reflector} reflection",
    Kind.REQUEST: "{service} request flood",
    Kind.STREAM: "QUIC reflection",
    Kind.UDP: "UDP flood",
    Kind.ICMP: "ICMP flood",
    Kind.FRAGMENT: "fragment flood",
    Kind.OTHER: "IP protocol flood",
}


class Vector(NamedTuple):
    kind: Kind
    port: int = 0  # the reflector's or the service's, for the two kinds that have one
    is_icmp_error: bool = False

    @property
    def code(self) -> int:
        """As one number, for arrays. The port is in the low 16 bits."""
        return self.is_icmp_error << 24 | self.kind << 16 | self.port

    @classmethod
    def from_code(cls, code: int) -> "Vector":
        return cls(Kind(code >> 16 & 0xFF), code & 0xFFFF, bool(code >> 24))

    @property
    def name(self) -> str:
        if self.is_icmp_error:
            return "ICMP error flood"
        return _NAMES[self.kind].format(reflector=REFLECTORS.get(self.port), service=SERVICES.get(self.port))


def _has_payload(flows: Flows) -> Array:
    """[flows, 2]. An export tells only by packets that are larger, on average, than headers can be."""
    is_known = flows.longest_payload != UNKNOWN
    return np.where(is_known, flows.longest_payload > PADDING, flows.size > LONGEST_HEADERS * flows.packets)


def carries_data(flows: Flows) -> Array:
    """Data that got an answer, or kept coming."""
    sent, replied = _has_payload(flows).T
    return replied | (sent & (flows.packets[:, FORWARD] > 3))


def vector_codes(flows: Flows) -> Array:
    """The code of each flow's vector. The first case that applies decides."""
    tcp, udp, icmp, icmp6 = (flows.protocol == protocol for protocol in (TCP, UDP, ICMP, ICMP6))
    sent, replies = flows.packets.T
    source, destination = flows.src_port.astype(np.int32), flows.dst_port.astype(np.int32)

    # With no word on the handshake, a connection that carried nothing, and followed no other, is taken as unfinished.
    looks_unfinished = (flows.handshake == UNKNOWN) & ~_has_payload(flows).any(axis=1) & ~flows.sequel
    looks_unfinished &= (flows.longest_payload[:, FORWARD] != UNKNOWN) | ((sent <= 3) & (flows.sampling <= 1))
    answered = replies * ANSWERED >= sent
    between_servers = _SERVES[destination] & (source == destination)
    is_error = (icmp & _ERRORS[flows.icmp_type]) | (icmp6 & (flows.icmp_type != UNKNOWN) & (flows.icmp_type < 128))
    cases: list[tuple[Array, Array | int]] = [
        (tcp & ((flows.handshake == Handshake.HALF_OPEN) | looks_unfinished), Vector(Kind.HALF_OPEN).code),
        (tcp & (flows.handshake == Handshake.UNSOLICITED), Vector(Kind.SYN_ACK).code),
        (tcp & (flows.handshake == Handshake.MIDSTREAM) & ~carries_data(flows), Vector(Kind.STRAY_TCP).code),
        (tcp | (udp & answered), Vector(Kind.ESTABLISHED).code),
        (udp & _REFLECTS[source] & ~between_servers, Vector(Kind.REPLY).code | source),
        (udp & _SERVES[destination], Vector(Kind.REQUEST).code | destination),
        (udp & (source == QUIC), Vector(Kind.STREAM).code),
        (udp, Vector(Kind.UDP).code),
        (is_error, Vector(Kind.ICMP, is_icmp_error=True).code),
        (icmp | icmp6, Vector(Kind.ICMP).code),
        (flows.protocol == FRAGMENT, Vector(Kind.FRAGMENT).code),
    ]
    return np.select([when for when, _ in cases], [then for _, then in cases], Vector(Kind.OTHER).code).astype(np.int32)
