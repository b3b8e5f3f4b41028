"""Making export datagrams, from the specifications and with nothing of the decoders'."""

import ipaddress
import json
import struct

import numpy as np
from pcaps import frames

from floodwall.records.addresses import address_text

NOW = 1_700_000_000
COLLECTOR = "192.0.2.200"


def address(text):
    return ipaddress.ip_address(text).packed


def a_set(number, content, padding=0):
    return struct.pack(">HH", number, 4 + len(content) + padding) + content + bytes(padding)


def _specifiers(fields):
    """Each is (element, width), or (element, width, enterprise)."""
    return b"".join(
        struct.pack(">HHI", kind | 0x8000, width, *more) if more else struct.pack(">HH", kind, width)
        for kind, width, *more in fields
    )


def template(version, number, fields):
    return a_set(0 if version == 9 else 2, struct.pack(">HH", number, len(fields)) + _specifiers(fields))


def options_template(version, number, fields):
    """With one scope of four bytes before the fields."""
    counts = (4, 4 * len(fields)) if version == 9 else (len(fields) + 1, 1)
    scope = (1, 4) if version == 9 else (149, 4)  # v9's first scope has the number of the count of bytes
    return a_set(1 if version == 9 else 3, struct.pack(">HHH", number, *counts) + _specifiers([scope, *fields]), 2)


def record(fields, values):
    """`values` are by element, or by (element, enterprise). Any that is missing is 0."""
    parts = []
    for kind, width, *more in fields:
        value = values.get((kind, *more) if more else kind, 0)
        value = address(value) if isinstance(value, str) else value
        if width == 0xFFFF:
            value = value or b""
            parts.append(bytes([len(value)]) if len(value) < 255 else struct.pack(">BH", 255, len(value)))
        parts.append(value if isinstance(value, bytes) else int(value).to_bytes(width, "big"))
    return b"".join(parts)


def data_set(number, fields, *records, padding=0):
    return a_set(number, b"".join(record(fields, values) for values in records), padding)


def options(number, fields, *records):
    return data_set(number, [(0, 4), *fields], *records)


def message(version, *sets, domain=0, sequence=0, now=NOW, uptime=100_000):
    content = b"".join(sets)
    if version == 9:
        return struct.pack(">HHIIII", 9, 1, uptime, now, sequence, domain) + content  # with a wrong count
    return struct.pack(">HHIII", 10, 16 + len(content), now, sequence, domain) + content


V5_FIELDS = [(8, 4), (12, 4), (15, 4), (10, 2), (14, 2), (2, 4), (1, 4), (22, 4), (21, 4), (7, 2), (11, 2), (0, 1)]
V5_FIELDS += [(6, 1), (4, 1), (0, 9)]


def netflow5(*records, rate=0, sequence=0, now=NOW, uptime=100_000):
    header = struct.pack(">HHIIIIHH", 5, len(records), uptime, now, 0, sequence, 0, rate)
    return header + b"".join(record(V5_FIELDS, values) for values in records)


def _tagged(kind, content):
    content += bytes(-len(content) % 4)
    return struct.pack(">II", kind, len(content)) + content


def sflow_sample(frame, size, rate, expanded=False, source=1, came_in=1, went_out=2):
    header = _tagged(1, struct.pack(">4I", 1, size, 4, len(frame)) + frame)
    records = struct.pack(">I", 2) + _tagged(1001, bytes(16)) + header
    if expanded:
        return _tagged(3, struct.pack(">10I", 0, 0, source, rate, 0, 0, 0, came_in, 0, went_out) + records)
    return _tagged(1, struct.pack(">7I", 0, source, rate, 0, 0, came_in, went_out) + records)


def sflow(*samples, agent="192.0.2.9", sequence=0):
    counters = _tagged(2, bytes(12))
    start = struct.pack(">II", 5, 2 if ":" in agent else 1) + address(agent)
    return start + struct.pack(">4I", 0, sequence, 0, len(samples) + 1) + counters + b"".join(samples)


def ipv4(source, destination, protocol, payload, size=None, fragment=0):
    length = 20 + (len(payload) if size is None else size)
    header = struct.pack(">BxHxxHxBxx", 0x45, length, fragment, protocol) + address(source) + address(destination)
    return bytes(12) + b"\x08\0" + header + payload


def udp(source, destination, payload, ports=(50_000, 2055), size=None):
    size = 8 + (len(payload) if size is None else size)
    return ipv4(source, destination, 17, struct.pack(">4H", *ports, size, 0) + payload, size)


def capture(timed_frames):
    """A pcap of (microseconds, frame, bytes on the wire)."""
    parts = [struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 65535, 1)]
    parts += [struct.pack("<4I", *divmod(time, 10**6), len(frame), size) + frame for time, frame, size in timed_frames]
    return b"".join(parts)


def captured(*datagrams):
    """Each is a payload, or (payload, exporter, port)."""
    sent = [(one, "192.0.2.1", 50_000) if isinstance(one, bytes) else one for one in datagrams]
    made = [udp(exporter, COLLECTOR, payload, (port, 9999)) for payload, exporter, port in sent]
    return capture((NOW * 10**6 + at, frame, len(frame)) for at, frame in enumerate(made))


def as_sflow(packets, rate, seed=0):
    """A capture of what a switch that samples at random would send."""
    sampled = frames(packets[np.random.default_rng(seed).random(len(packets)) < 1 / rate], "ethernet")
    made = [
        (time, udp("192.0.2.9", COLLECTOR, sflow(sflow_sample(frame, size, rate), sequence=at)))
        for at, (time, frame, size) in enumerate(sampled)
    ]
    return capture((time, frame, len(frame)) for time, frame in made)


def as_goflow2(packets, rate, seed=0):
    """The JSON lines that goflow2 makes of such a switch's samples, less the fields that are not read."""
    sampled, lines = packets[np.random.default_rng(seed).random(len(packets)) < 1 / rate], []
    for time, src_hi, src_lo, dst_hi, dst_lo, src_port, dst_port, protocol, flags, _, _, size in sampled.tolist():
        fields = {
            **dict.fromkeys(("time_received_ns", "time_flow_start_ns", "time_flow_end_ns"), 1000 * time),
            **{"type": "SFLOW_5", "sampling_rate": rate, "sampler_address": "192.0.2.9", "bytes": size, "packets": 1},
            **{"src_addr": address_text(src_hi, src_lo), "dst_addr": address_text(dst_hi, dst_lo)},
            **{"proto": {1: "ICMP", 6: "TCP", 17: "UDP"}[protocol], "src_port": src_port, "dst_port": dst_port},
            **{"tcp_flags": flags * (protocol == 6), "icmp_type": flags * (protocol == 1)},
        }
        lines.append(json.dumps(fields, separators=(",", ":")) + "\n")
    return "".join(lines).encode()


FLOW_FIELDS = [(8, 4), (12, 4), (7, 2), (11, 2), (4, 1), (6, 1), (2, 4), (1, 8), (152, 8), (153, 8), (34, 4)]


def as_ipfix(packets, rate=1, seed=0):
    """An IPFIX file with a record for each direction of each conversation, in order of their ends."""
    flows = {}
    for time, _, src, _, dst, *ports, protocol, flags, _, _, size in packets[
        np.random.default_rng(seed).random(len(packets)) < 1 / rate
    ].tolist():
        ends = {8: src & 0xFFFFFFFF, 12: dst & 0xFFFFFFFF, 7: ports[0], 11: ports[1], 4: protocol}
        flow = flows.setdefault(tuple(ends.values()), ends | {6: 0, 2: 0, 1: 0, 152: time // 1000, 34: rate})
        flow |= {6: flow[6] | flags, 2: flow[2] + 1, 1: flow[1] + size, 153: time // 1000}
    ordered = sorted(flows.values(), key=lambda flow: flow[153])
    parts = (
        message(10, data_set(256, FLOW_FIELDS, *ordered[at : at + 30]), sequence=at)
        for at in range(0, len(ordered), 30)
    )
    return message(10, template(10, 256, FLOW_FIELDS)) + b"".join(parts)
