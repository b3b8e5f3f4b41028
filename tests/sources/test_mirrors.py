import io
import struct

import numpy as np
import pytest
from exports import capture, ipv4, udp
from helpers import packet
from hypothesis import given
from hypothesis import strategies as st
from packets import traffic
from pcaps import frames

from floodwall.records.addresses import address_bits
from floodwall.sources.packets.captures import Capture

SENDER, SENSOR = "10.0.0.5", "10.0.0.9"
PACKETS = traffic((1000, 1, 2), seconds=2)
FIELDS = [name for name in PACKETS.dtype.names if name != "size"]


def in_udp(port, header):
    return lambda frame, size, sender=SENDER: udp(sender, SENSOR, header + frame, (50_000, port), len(header) + size)


def in_gre(header, skip=0):
    return lambda frame, size, sender=SENDER: ipv4(sender, SENSOR, 47, header + frame[skip:], len(header) + size - skip)


TUNNELS = {
    "VXLAN": in_udp(4789, b"\x08\0\0\0\0\0\x07\0"),
    "Geneve": in_udp(6081, b"\x02\0\x65\x58\0\0\x07\0" + bytes(8)),
    "TZSP": in_udp(37008, b"\1\0\0\1\0\x29\2ab\1"),
    "GRE": in_gre(b"\x20\0\x08\0" + bytes(4), skip=14),
    "GRE, bridged": in_gre(b"\0\0\x65\x58"),
    "ERSPAN I": in_gre(b"\0\0\x88\xbe"),
    "ERSPAN II": in_gre(b"\x10\0\x88\xbe" + bytes(12)),
    "ERSPAN III": in_gre(b"\x10\0\x22\xeb" + bytes(15) + b"\1" + bytes(8)),
}


def read(wrapped, **options):
    content = capture((time, frame, len(frame) + more) for time, frame, more in wrapped)
    found = Capture(io.BufferedReader(io.BytesIO(content)), "a.pcap", **options)
    return np.concatenate([PACKETS[:0], *found]), found


def mirrored(form, packets=PACKETS):
    return [(time, TUNNELS[form](frame, size), size - len(frame)) for time, frame, size in frames(packets, "ethernet")]


@pytest.mark.parametrize("form", TUNNELS)
def test_a_mirror_gives_its_inner_packets_unless_told_not_to(form):
    assert read(mirrored(form))[0][FIELDS].tolist() == PACKETS[FIELDS].tolist()
    assert set(read(mirrored(form), inside_mirrors=False)[0]["dst_lo"]) == {address_bits(SENSOR)[1]}


@pytest.mark.parametrize("form", ["VXLAN", "GRE", "GRE, bridged"])
@pytest.mark.parametrize("disguise", ["random inside", "many senders", "no packet inside"])
def test_a_flood_in_a_tunnels_dress_is_seen_from_outside(form, disguise):
    rng, inner = np.random.default_rng(0), np.repeat(packet(0), 3000)
    if disguise == "random inside":
        for end in ("src_lo", "dst_lo"):
            inner[end] ^= rng.integers(1 << 32, size=len(inner), dtype=np.uint64)
    senders = [
        f"198.18.{at % 500 // 250}.{at % 250}" if disguise == "many senders" else "198.18.0.1" for at in range(3000)
    ]
    wrapped = [
        (0, TUNNELS[form](frame if disguise != "no packet inside" else b"\xff" * size, size, sender), 0)
        for (_, frame, size), sender in zip(frames(inner, "ethernet"), senders, strict=True)
    ]
    assert (read(wrapped)[0]["dst_lo"] == address_bits(SENSOR)[1]).sum() > 2800


def test_a_mirrors_own_fragments_are_no_flood_on_the_sensor():
    rest = (PACKETS["time"][-1], ipv4(SENDER, SENSOR, 17, bytes(50), fragment=185), 0)
    packets, found = read(mirrored("VXLAN") + [rest] * 100)
    assert len(packets) == len(PACKETS) and found.skipped == {"later fragments of mirrored packets": 100}


@given(st.sampled_from(list(TUNNELS)), st.integers(30, 130), st.integers(0, 255))
def test_any_bytes_and_any_snap_length_give_a_packet_or_a_reason(form, at, value):
    ((time, frame, _),) = mirrored(form, PACKETS[:1])
    changed = frame[:at] + struct.pack("B", value) + frame[at + 1 :]
    for last in (frame[:at], changed, changed[: at + 1 + value % 16]):  # so that a read past it is one past the buffer
        packets, found = read([(time, frame, 0), (time, last, max(len(frame) - len(last), 0))])
        assert len(packets) + sum(found.skipped.values()) == 2
