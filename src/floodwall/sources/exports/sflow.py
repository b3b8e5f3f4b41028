"""sFlow v5. Each flow sample is one packet; counters, drops and unknown records are passed over by their lengths."""

from typing import Any

import numpy as np

from floodwall.records.addresses import V4
from floodwall.records.flows import BACKWARD, FORWARD
from floodwall.records.schema import TCP
from floodwall.sources.exports.datagrams import MALFORMED, SFLOW
from floodwall.sources.exports.sampled import read_header
from floodwall.sources.packets.frames import ETHERNET, MPLS_LINK, RAW_IP
from floodwall.sources.packets.wire import be32, be64
from floodwall.support.compiling import compiled

LEAST_SAMPLE_BYTES = 40
_COMPACT, _EXPANDED = 1, 3
_HEADER, _FRAME, _IPV4, _IPV6 = 1, 2, 3, 4


@compiled()
def _address(data: Any, at: int, width: int) -> tuple[Any, Any]:
    return (np.uint64(0), np.uint64(V4 | be32(data, at))) if width == 4 else (be64(data, at), be64(data, at + 8))


@compiled()
def read_agents(data: Any, datagrams: Any) -> None:
    """A datagram names its agent, which may have sent it from another address."""
    for one in datagrams:
        if one.version == SFLOW:
            hi, lo = _address(data, one.at + 8, 4 if be32(data, one.at + 4) == 1 else 16)
            if hi or lo & np.uint64(0xFFFFFFFF):
                one.exporter_hi, one.exporter_lo = hi, lo


@compiled()
def _read_records(data: Any, at: int, end: int, packet: Any, flow: Any) -> None:
    """Several may describe the one packet. Its header outranks the rest."""
    has_header = False
    while at + 8 <= end and at + 8 + be32(data, at + 4) <= end:
        kind, length, at = be32(data, at), be32(data, at + 4), at + 8
        width = 4 if kind == _IPV4 else 16
        if kind == _HEADER and length >= 16 and not has_header:
            protocol, kept = be32(data, at), min(be32(data, at + 12), length - 16)
            link = (
                ETHERNET if protocol == 1 else RAW_IP if protocol in (11, 12) else MPLS_LINK if protocol == 13 else -1
            )
            flow.size[FORWARD] = be32(data, at + 4)
            has_header = read_header(data, at + 16, at + 16 + kept, flow.size[FORWARD], link, packet, flow)
        elif kind in (_IPV4, _IPV6) and length >= 20 + 2 * width and not has_header:
            ports = at + 8 + 2 * width
            flow.protocol, flow.src_port, flow.dst_port = be32(data, at + 4), be32(data, ports), be32(data, ports + 4)
            flow.src_hi, flow.src_lo = _address(data, at + 8, width)
            flow.dst_hi, flow.dst_lo = _address(data, at + 8 + width, width)
            if flow.protocol == TCP:
                flow.flags[FORWARD] = be32(data, ports + 8) & 0xFF
        if kind in (_FRAME, _IPV4, _IPV6) and length >= 4 and not flow.size[FORWARD]:
            flow.size[FORWARD] = be32(data, at)
        at += length


@compiled()
def _read_sample(data: Any, at: int, end: int, kind: int, packet: Any, flow: Any) -> None:
    if kind == _COMPACT:
        source, rate = be32(data, at + 4) & 0xFFFFFF, be32(data, at + 8)
        came_in, went_out, records = be32(data, at + 20), be32(data, at + 24), at + 32
    else:
        source, rate = be32(data, at + 8), be32(data, at + 12)
        came_in, went_out, records = be32(data, at + 28), be32(data, at + 36), at + 44
    flow.sampling, flow.sampler, flow.interface = rate, -1, came_in
    flow.is_egress = source == went_out and source != came_in
    flow.packets[FORWARD], flow.size[FORWARD], flow.size[BACKWARD] = 1, 0, 0
    _read_records(data, records, end, packet, flow)


@compiled(nogil=True)
def read_samples(data: Any, datagrams: Any, chosen: Any, packet: Any, out: Any, faults: Any) -> int:
    """Decode the `chosen` datagrams into blank flows, and return how many."""
    count = 0
    for number in chosen:
        one = datagrams[number]
        at = one.at + (28 if be32(data, one.at + 4) == 1 else 40)
        left = be32(data, at - 4) if at <= one.end else 1
        while left and at + 8 <= one.end and at + 8 + be32(data, at + 4) <= one.end:
            kind, length, at = be32(data, at), be32(data, at + 4), at + 8
            if kind in (_COMPACT, _EXPANDED) and length >= (32 if kind == _COMPACT else 44):
                flow = out[count]
                _read_sample(data, at, at + length, kind, packet[0], flow)
                flow.start = flow.end = one.arrived
                flow.exporter_hi, flow.exporter_lo, flow.datagram = one.exporter_hi, one.exporter_lo, number
                count += 1
            at, left = at + length, left - 1
        faults[MALFORMED] += left > 0
    return count
