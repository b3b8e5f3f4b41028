"""What kind of traffic a flow is. A flood is too much of one kind, and is named and filtered by it."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from floodwall.records.flows import BACKWARD, FIN, FORWARD, RST, UNKNOWN, Flows, Handshake
from floodwall.records.normalise import PADDING
from floodwall.records.schema import FRAGMENT, ICMP, ICMP6, TCP, UDP, Array


class Kind(IntEnum):
    """Baselines are stored by these numbers."""

    ESTABLISHED = 0  # a connection that has carried data, or that its destination takes part in
    HALF_OPEN = 1  # or opened and left empty, since a blind ACK can follow a spoofed SYN
    SYN_ACK = 2  # with no SYN before it and nothing after
    STRAY_TCP = 3  # with no SYN and no answer but a reset. Under sampling, so is most ordinary TCP
    REPLY = 4  # from a reflector's port, with no question before it
    REQUEST = 5  # to a service's port
    STREAM = 6  # one way from port 443, as QUIC downloads look on an inbound tap
    UDP = 7
    ICMP = 8
    FRAGMENT = 9
    OTHER = 10
    CONVERSATION = 11  # datagrams that go on, and are answered


ANSWERED = 100  # datagrams for each reply, at most; one reply must not make a flood a conversation
SCRAP_PACKETS = 8  # may follow the end of a connection

REFLECTORS = {
    17: "QOTD", 19: "CharGen", 53: "DNS", 69: "TFTP", 111: "Portmap", 123: "NTP", 137: "NetBIOS", 161: "SNMP",
    177: "XDMCP", 389: "CLDAP", 427: "SLP", 500: "ISAKMP", 520: "RIP", 623: "IPMI", 1194: "OpenVPN", 1434: "MSSQL",
    1900: "SSDP", 3283: "ARMS", 3389: "RDP", 3478: "STUN", 3702: "WS-Discovery", 4500: "ISAKMP", 5353: "mDNS",
    5683: "CoAP", 10001: "Ubiquiti", 10074: "TP240", 11211: "Memcached", 27015: "Steam", 32414: "Plex",
    37810: "DHDiscover", 47808: "BACnet",
}  # fmt: skip
SERVICES = {53: "DNS", 123: "NTP", 443: "QUIC", 514: "Syslog", 2055: "NetFlow", 6343: "sFlow", 8125: "StatsD"}
QUIC, DNS, NTP = 443, 53, 123
TUNNEL_PORTS = (500, 1194, 3389, 3478, 4500, 27015)  # reflectors' ports from which long ordinary streams come too


def port_set(*ports: int) -> Array:
    """To be indexed by ports."""
    return np.isin(np.arange(65536), ports)


REFLECTS, _SERVES, _IS_ASKED = port_set(*REFLECTORS), port_set(*SERVICES), port_set(DNS, NTP)
_SPEAKS_TO_ITS_OWN_PORT = port_set(*SERVICES, *TUNNEL_PORTS)
_ERRORS = np.isin(np.arange(256), [3, 11, 12])  # ICMP types, which reflection floods bring with them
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
    Kind.CONVERSATION: "UDP flood",
}


class Vector(NamedTuple):
    kind: Kind
    port: int = 0  # the reflector's or the service's, for the kinds that have one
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
        if self == Vector(Kind.REQUEST, DNS):
            return "DNS query flood"
        return _NAMES[self.kind].format(reflector=REFLECTORS.get(self.port), service=SERVICES.get(self.port))


def kinds_of(codes: Array) -> Array:
    return codes >> 16 & 0xFF


def has_payload(flows: Flows) -> Array:
    """[flows, 2]. An export tells only by packets that are larger, on average, than headers can be."""
    is_known = flows.longest_payload != UNKNOWN
    if is_known.all():
        return flows.longest_payload > PADDING
    return np.where(is_known, flows.longest_payload > PADDING, flows.size > LONGEST_HEADERS * flows.packets)


def carries_data(flows: Flows) -> Array:
    """Data that got an answer, or kept coming."""
    sent, replied = has_payload(flows).T
    return replied | (sent & (flows.packets[:, FORWARD] > 3))


def is_answered(flows: Flows) -> Array:
    return flows.packets[:, BACKWARD] * ANSWERED >= flows.packets[:, FORWARD]


def is_echo_reply(flows: Flows) -> Array:
    return ((flows.protocol == ICMP) & (flows.icmp_type == 0)) | ((flows.protocol == ICMP6) & (flows.icmp_type == 129))


def _first_that_applies(cases: list[tuple[Array, Array | int]], otherwise: int) -> Array:
    codes = np.full(len(cases[0][0]), otherwise, np.int32)
    for applies, code in reversed(cases):
        np.copyto(codes, code, where=applies)
    return codes


def _tcp_codes(flows: Flows) -> Array:
    handshake, (sent, replies), flags = flows.handshake.copy(), flows.packets.T, flows.flags.copy()
    sent_data, got_data = has_payload(flows).T
    is_empty, is_closed = ~sent_data & ~got_data, (flags[:, FORWARD] != UNKNOWN) & (flags[:, FORWARD] & FIN > 0)
    # With no word on the handshake, a connection that carried nothing, and followed no other, is taken as unfinished.
    looks_unfinished = (handshake == UNKNOWN) & is_empty & ~flows.sequel
    looks_unfinished &= (flows.longest_payload[:, FORWARD] != UNKNOWN) | ((sent <= 3) & (flows.sampling <= 1))
    is_left_empty = (handshake == Handshake.COMPLETE) & is_empty & ~is_closed & (sent <= 3)
    is_left_empty &= (flags[:, FORWARD] != UNKNOWN) & ((replies > 0) | (flows.src_port >= 1024))  # no server's half
    is_taken_up = got_data | ((replies > 0) & (flags[:, BACKWARD] & RST == 0))
    is_taken_up |= (flags[:, FORWARD] == UNKNOWN) & sent_data & (sent > 3)
    is_last_word = (handshake == Handshake.SCRAP) & ~is_closed & (sent <= SCRAP_PACKETS)
    lacks_a_start = (handshake >= Handshake.MIDSTREAM) | ((handshake == UNKNOWN) & (flows.sampling > 1))
    cases: list[tuple[Array, Array | int]] = [
        ((handshake == Handshake.HALF_OPEN) | looks_unfinished | is_left_empty, Vector(Kind.HALF_OPEN).code),
        (handshake == Handshake.UNSOLICITED, Vector(Kind.SYN_ACK).code),
        (lacks_a_start & ~is_taken_up & ~is_last_word, Vector(Kind.STRAY_TCP).code),
    ]
    return _first_that_applies(cases, Vector(Kind.ESTABLISHED).code)


def _udp_codes(flows: Flows) -> Array:
    sent, has_answers = flows.packets[:, FORWARD], is_answered(flows)
    source, destination = flows.src_port.astype(np.int32), flows.dst_port.astype(np.int32)
    goes_on = has_answers & (sent >= 3) & ~_IS_ASKED[destination]
    between_servers = _SPEAKS_TO_ITS_OWN_PORT[destination] & (source == destination)
    cases: list[tuple[Array, Array | int]] = [
        (REFLECTS[source] & ~has_answers & ~between_servers, Vector(Kind.REPLY).code | source),
        (goes_on & ((source == QUIC) | (destination == QUIC)), Vector(Kind.CONVERSATION, QUIC).code),
        (goes_on, Vector(Kind.CONVERSATION).code),
        (_SERVES[destination], Vector(Kind.REQUEST).code | destination),
        (source == QUIC, Vector(Kind.STREAM).code),
    ]
    return _first_that_applies(cases, Vector(Kind.UDP).code)


def vector_codes(flows: Flows) -> Array:
    """The code of each flow's vector."""
    protocol, icmp_type = flows.protocol.copy(), flows.icmp_type
    tcp, udp, icmp, icmp6 = (protocol == number for number in (TCP, UDP, ICMP, ICMP6))
    is_error = (icmp & _ERRORS[icmp_type]) | (icmp6 & (icmp_type != UNKNOWN) & (icmp_type < 128))
    cases: list[tuple[Array, Array | int]] = [
        (tcp, _tcp_codes(flows) if tcp.any() else 0),
        (udp, _udp_codes(flows) if udp.any() else 0),
        (is_error, Vector(Kind.ICMP, is_icmp_error=True).code),
        (icmp | icmp6, Vector(Kind.ICMP).code),
        (protocol == FRAGMENT, Vector(Kind.FRAGMENT).code),
    ]
    return _first_that_applies(cases, Vector(Kind.OTHER).code)
