"""A sampled packet's header as a flow of one packet, for sFlow and for IPFIX's frame sections."""

from typing import Any

from floodwall.records.flows import FORWARD
from floodwall.records.schema import ICMP, ICMP6, TCP
from floodwall.sources.packets.frames import decode_frame
from floodwall.support.compiling import compiled


@compiled()
def read_header(data: Any, at: int, end: int, frame_bytes: int, link: int, packet: Any, flow: Any) -> bool:
    """Fill in the flow's ends and flags, if the header has them. `packet` is only room to work in."""
    if decode_frame(data, at, end, max(frame_bytes, end - at), link, packet) < 0:
        return False
    flow.src_hi, flow.src_lo, flow.src_port = packet.src_hi, packet.src_lo, packet.src_port
    flow.dst_hi, flow.dst_lo, flow.dst_port = packet.dst_hi, packet.dst_lo, packet.dst_port
    flow.protocol = packet.protocol
    if packet.protocol == TCP:
        flow.flags[FORWARD], flow.window = packet.flags, packet.window
    elif packet.protocol in (ICMP, ICMP6):
        flow.icmp_type = packet.flags
    return True
