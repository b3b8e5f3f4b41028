"""A match in tcpdump's language."""

from floodwall.mitigation.match import Match
from floodwall.records.addresses import Target, address_text
from floodwall.records.vectors import Kind

NAMED_SOURCES = 100
_ICMP_ERRORS = "(icmp[0] = 3 or icmp[0] = 11 or icmp[0] = 12 or (icmp6 and ip6[40] < 128))"
_KINDS = {
    Kind.ESTABLISHED: "",
    Kind.HALF_OPEN: "{flags} & (tcp-syn|tcp-ack) = tcp-syn",
    Kind.SYN_ACK: "{flags} & (tcp-syn|tcp-ack) = (tcp-syn|tcp-ack)",
    Kind.STRAY_TCP: "{flags} & (tcp-syn|tcp-push) = 0",
    Kind.REPLY: "udp src port {port}",
    Kind.REQUEST: "udp dst port {port}",
    Kind.STREAM: "udp src port 443",
    Kind.UDP: "udp",
    Kind.CONVERSATION: "udp",
    Kind.ICMP: "(icmp or icmp6)",
    Kind.FRAGMENT: "(ip[6:2] & 0x1fff != 0 or ip6[6] = 44)",
    Kind.OTHER: "not (tcp or udp or icmp or icmp6)",
}


def _any_of(terms: list[str]) -> str:
    return f"({' or '.join(terms)})" if len(terms) > 1 else "".join(terms)


def as_filter(match: Match, target: Target) -> str:
    # tcp[] does not reach into IPv6.
    flags, window = ("tcp[tcpflags]", "tcp[14:2]") if target.is_v4 else ("ip6[6] = 6 and ip6[53]", "ip6[54:2]")
    vector = match.vector
    terms = [
        f"dst {'net' if target.is_prefix else 'host'} {target}",
        _ICMP_ERRORS if vector.is_icmp_error else _KINDS[vector.kind].format(flags=flags, port=vector.port),
        _any_of([f"dst port {port}" for port in sorted(match.ports)]),
        _any_of([f"src port {port}" for port in sorted(match.source_ports)]),
        _any_of([f"{window} = {size}" for size in sorted(match.windows) if size >= 0]),
        _any_of([f"src host {address_text(*source)}" for source in sorted(match.sources)[:NAMED_SOURCES]]),
    ]
    return " and ".join(filter(None, terms))
