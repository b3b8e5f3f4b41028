"""Which vector a flow has. These kernels each take one row of FLOW."""

from typing import Any

import numpy as np

from floodwall.records.flows import BACKWARD, FIN, FLOW, FORWARD, RST, UNKNOWN, Handshake
from floodwall.records.normalise import PADDING
from floodwall.records.schema import FRAGMENT, ICMP, ICMP6, TCP, UDP, Array
from floodwall.records.vectors import (
    DNS,
    ICMP_ERROR,
    NTP,
    QUIC,
    REFLECTS,
    SERVICES,
    TUNNEL_PORTS,
    Kind,
    Vector,
    port_set,
)
from floodwall.sources.packets.converting import fill_in
from floodwall.support.compiling import compiled, inlined

ANSWERED = 100  # datagrams for each reply, at most; one reply must not make a flood a conversation
SCRAP_PACKETS = 8  # may follow the end of a connection
LONGEST_HEADERS = 84  # bytes of Ethernet, IP and TCP with the usual options

_SERVES, _SPEAKS_TO_ITS_OWN_PORT = port_set(*SERVICES), port_set(*SERVICES, *TUNNEL_PORTS)
_ERRORS = (3, 11, 12)  # ICMP types, which reflection floods bring with them
_CODES = tuple(Vector(kind).code for kind in Kind)


@inlined
def has_payload(flow: Any, side: int) -> bool:
    """An export tells only by packets that are larger, on average, than headers can be."""
    if flow.longest_payload[side] != UNKNOWN:
        return flow.longest_payload[side] > PADDING
    return flow.size[side] > LONGEST_HEADERS * float(flow.packets[side])


@inlined
def is_answered(flow: Any) -> bool:
    return float(flow.packets[BACKWARD]) * ANSWERED >= flow.packets[FORWARD]


@inlined
def is_echo_reply(flow: Any) -> bool:
    return (flow.protocol == ICMP and flow.icmp_type == 0) or (flow.protocol == ICMP6 and flow.icmp_type == 129)


@inlined
def _tcp_kind(flow: Any) -> Kind:
    handshake, sent, replies, flags = flow.handshake, flow.packets[FORWARD], flow.packets[BACKWARD], flow.flags[FORWARD]
    sent_data, got_data = has_payload(flow, FORWARD), has_payload(flow, BACKWARD)
    is_empty, is_closed = not sent_data and not got_data, flags != UNKNOWN and flags & FIN > 0
    # With no word on the handshake, a connection that carried nothing, and followed no other, is taken as unfinished.
    looks_unfinished = handshake == UNKNOWN and is_empty and not flow.sequel
    looks_unfinished &= flow.longest_payload[FORWARD] != UNKNOWN or (sent <= 3 and flow.sampling <= 1)
    is_left_empty = handshake == Handshake.COMPLETE and is_empty and not is_closed and sent <= 3
    is_left_empty &= flags != UNKNOWN and (replies > 0 or flow.src_port >= 1024)  # no server's half
    if handshake == Handshake.HALF_OPEN or looks_unfinished or is_left_empty:
        return Kind.HALF_OPEN
    if handshake == Handshake.UNSOLICITED:
        return Kind.SYN_ACK
    is_taken_up = got_data or (replies > 0 and flow.flags[BACKWARD] & RST == 0)
    is_taken_up |= flags == UNKNOWN and sent_data and sent > 3
    is_last_word = handshake == Handshake.SCRAP and not is_closed and sent <= SCRAP_PACKETS
    lacks_a_start = handshake >= Handshake.MIDSTREAM or (handshake == UNKNOWN and flow.sampling > 1)
    return Kind.STRAY_TCP if lacks_a_start and not is_taken_up and not is_last_word else Kind.ESTABLISHED


@inlined
def _udp_code(flow: Any) -> Any:
    source, destination, has_answers = np.int64(flow.src_port), np.int64(flow.dst_port), is_answered(flow)
    is_between_servers = source == destination and _SPEAKS_TO_ITS_OWN_PORT[destination]
    if REFLECTS[source] and not has_answers and not is_between_servers:
        return _CODES[Kind.REPLY.value] | source
    if has_answers and flow.packets[FORWARD] >= 3 and destination not in (DNS, NTP):
        return _CODES[Kind.CONVERSATION.value] | (QUIC if QUIC in (source, destination) else 0)
    if _SERVES[destination]:
        return _CODES[Kind.REQUEST.value] | destination
    return _CODES[Kind.STREAM.value] if source == QUIC else _CODES[Kind.UDP.value]


@inlined
def vector_code(flow: Any) -> int:
    if flow.protocol == TCP:
        return _CODES[_tcp_kind(flow).value]
    if flow.protocol == UDP:
        return _udp_code(flow)
    if flow.protocol in (ICMP, ICMP6):
        is_error = np.int64(flow.icmp_type) in _ERRORS if flow.protocol == ICMP else 0 <= flow.icmp_type < 128
        return ICMP_ERROR if is_error else _CODES[Kind.ICMP.value]
    return _CODES[Kind.FRAGMENT.value] if flow.protocol == FRAGMENT else _CODES[Kind.OTHER.value]


@compiled(nogil=True)
def vector_codes(flows: Any) -> Array:
    """Of rows of FLOW."""
    codes = np.empty(len(flows), np.int32)
    for at in range(len(flows)):
        codes[at] = vector_code(flows[at])
    return codes


@compiled(nogil=True)
def codes_of_entries(entries: Any) -> Array:
    """Of the meter's entries."""
    codes, scratch = np.empty(len(entries), np.int32), np.zeros(1, FLOW)
    for at in range(len(entries)):
        fill_in(scratch[0], entries[at])
        codes[at] = vector_code(scratch[0])
    return codes
