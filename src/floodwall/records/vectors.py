"""What kind of traffic a flow is. A flood is too much of one kind, and is named and filtered by it."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from floodwall.records.schema import Array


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


REFLECTS = port_set(*REFLECTORS)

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
    def from_code(cls, code: int) -> Vector:
        return cls(Kind(code >> 16 & 0xFF), code & 0xFFFF, bool(code >> 24))

    @property
    def name(self) -> str:
        if self.is_icmp_error:
            return "ICMP error flood"
        if self == Vector(Kind.REQUEST, DNS):
            return "DNS query flood"
        return _NAMES[self.kind].format(reflector=REFLECTORS.get(self.port), service=SERVICES.get(self.port))


ICMP_ERROR = Vector(Kind.ICMP, is_icmp_error=True).code


def kinds_of(codes: Array) -> Array:
    return codes >> 16 & 0xFF
