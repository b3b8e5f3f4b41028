"""NetFlow, IPFIX and sFlow, one trap at a time."""

import os
import socket
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest
from exports import (
    NOW,
    captured,
    data_set,
    message,
    netflow5,
    options,
    options_template,
    sflow,
    sflow_sample,
    template,
    udp,
)
from helpers import call
from hypothesis import given
from hypothesis import strategies as st

from floodwall.records.addresses import address_text
from floodwall.sources.address_lists import read_networks
from floodwall.sources.exports import collector, exporters
from floodwall.sources.exports.collector import Collector
from floodwall.sources.exports.health import NO_TEMPLATE
from floodwall.sources.tables.reader import read_batches
from floodwall.support.errors import InputError

ENDS = [(8, 4), (12, 4), (7, 2), (11, 2), (4, 1)]
FIELDS = [*ENDS, (2, 4), (1, 4)]
FLOW = {8: "198.51.100.1", 12: "203.0.113.10", 7: 123, 11: 5000, 4: 17, 2: 3, 1: 1404}
FRAME = udp("198.51.100.1", "203.0.113.10", b"", (123, 5000), 440)
both_versions = pytest.mark.parametrize("version", [9, 10])


def decode(*datagrams, content=None):
    """The flows as a frame, and the decoder's health."""
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(content or captured(*datagrams))
        tables = [batch.table for batch in read_batches(Path(file.name))]
    frames = [one.flows.details().with_columns(**{k: v.copy() for k, v in vars(one.flows).items()}) for one in tables]
    return pl.concat(frames), tables[-1].health


def flows_in(version, fields, *records, **header):
    return decode(message(version, template(version, 256, fields), data_set(256, fields, *records), **header))[0]


def sent(flows):
    return flows["packets"].arr.first().to_list()


@both_versions
@given(
    st.permutations([*ENDS, (99, 3), (82, 0xFFFF), (300, 0), (2, 2), (1, 7)]), st.integers(0, 60), st.integers(0, 300)
)
def test_any_order_width_and_padding(version, fields, padding, text):
    records = [FLOW | {82: b"x" * text}, FLOW | {2: 9}]
    flows, health = decode(
        message(
            version,
            template(version, 256, fields),
            data_set(256, fields),
            data_set(256, fields, *records, padding=padding),
        )
    )
    assert (
        flows.select("src_ip", "dst_ip", "src_port", "dst_port", "protocol").rows()
        == [(FLOW[8], FLOW[12], 123, 5000, 17)] * 2
    )
    assert (sent(flows), flows["size"].to_list(), health.notes) == ([3, 9], [[1404, 0]] * 2, [])


def test_a_template_with_both_kinds_of_address():
    fields = [*FIELDS, (27, 16), (28, 16)]
    flows = flows_in(10, fields, FLOW, FLOW | {8: 0, 12: 0, 27: "2001:db8::1", 28: "2001:db8::2"})
    assert flows["dst_ip"].to_list() == ["203.0.113.10", "2001:db8::2"]


@both_versions
def test_template_ids_are_kept_apart_by_exporter_domain_and_port(version):
    other = FIELDS[::-1]
    flows, _ = decode(
        (message(version, template(version, 256, FIELDS)), "192.0.2.1", 1),
        (message(version, template(version, 256, other)), "192.0.2.2", 1),
        (message(version, template(version, 256, other), domain=7), "192.0.2.1", 1),
        (message(version, template(version, 256, other)), "192.0.2.1", 2),
        (message(version, data_set(256, FIELDS, FLOW)), "192.0.2.1", 1),
        (message(version, data_set(256, other, FLOW)), "192.0.2.2", 1),
        (message(version, data_set(256, other, FLOW), domain=7), "192.0.2.1", 1),
        (message(version, data_set(256, other, FLOW)), "192.0.2.1", 3),  # a new port gets the latest
        (message(version, template(version, 256, other), data_set(256, other, FLOW)), "192.0.2.1", 1),
    )
    assert flows["dst_ip"].to_list() == ["203.0.113.10"] * 5


@pytest.mark.parametrize("piece", [100, 1 << 20])
def test_data_waits_for_its_template_within_bounds(monkeypatch, piece):
    monkeypatch.setattr("floodwall.sources.packets.captures.READ_BYTES", piece)
    early = [message(9, data_set(256, FIELDS, FLOW | {2: at + 1})) for at in range(30)]
    late = message(9, data_set(256, FIELDS, FLOW | {2: 31}), data_set(300, FIELDS, FLOW), template(9, 256, FIELDS))
    flows, health = decode(*early, late)
    assert sorted(sent(flows)) == list(range(1, 32))
    assert (health.lost[NO_TEMPLATE], health.missing_templates) == (1, {"300 from 192.0.2.1, domain 0"})
    monkeypatch.setattr(exporters, "MAX_HELD_BYTES", 2500)
    flows, health = decode(*early, late)
    assert flows.height + health.lost[NO_TEMPLATE] == 32 and (flows.height < 10) == (piece == 100)


@both_versions
@pytest.mark.parametrize(
    ("stated", "rate"),
    [({34: 100}, 100), ({50: 64}, 64), ({305: 1, 306: 9}, 10), ({305: 1, 309: 2, 310: 512}, 256), ({34: 0}, 0)],
)
def test_each_form_of_the_sampling_rate(version, stated, rate):
    fields = [(kind, 4) for kind in stated]
    announced = (options_template(version, 300, fields), options(300, fields, stated))
    flows, _ = decode(message(version, template(version, 256, FIELDS), data_set(256, FIELDS, FLOW), *announced))
    assert (
        flows["sampling"].to_list() == flows_in(version, FIELDS + fields, FLOW | stated)["sampling"].to_list() == [rate]
    )


def test_samplers_are_joined_by_id_the_newest_wins_and_the_record_outranks_them():
    fields, rates = [*FIELDS, (48, 1), (34, 4)], [(48, 1), (50, 4)]
    first = (
        template(9, 256, fields),
        options_template(9, 300, rates),
        options(300, rates, {48: 1, 50: 10}, {48: 2, 50: 20}),
    )
    records = data_set(256, fields, FLOW | {48: 1}, FLOW | {48: 2}, FLOW | {48: 2, 34: 5}, FLOW | {48: 3})
    flows, _ = decode(message(9, *first, records), message(9, options(300, rates, {48: 1, 50: 30}), records))
    assert flows["sampling"].to_list() == [10, 20, 5, 0, 30, 20, 5, 0]


def test_v5_masks_its_sampling_mode_and_its_uptime_may_have_wrapped():
    flows, _ = decode(netflow5(FLOW | {22: 2**32 - 3000, 21: 500}, rate=0x4000 | 1000, uptime=2000))
    assert flows.select("sampling", "start", "end").row(0) == (1000, (NOW - 5) * 10**6, (NOW - 1.5) * 10**6)


NTP = (NOW + 2_208_988_800) << 32


@pytest.mark.parametrize(
    ("version", "times"),
    [
        (9, {22: 90_000, 21: 98_000}),
        (10, {150: NOW - 10, 151: NOW - 2}),
        (10, {152: (NOW - 10) * 1000, 153: (NOW - 2) * 1000}),
        (10, {154: NTP - (10 << 32), 155: NTP - (2 << 32)}),
        (10, {158: 10**7, 159: 2 * 10**6}),
        (10, {22: 90_000, 21: 98_000, 160: (NOW - 100) * 1000}),
        (10, {152: (NOW - 10) * 1000, 161: 8000}),
        (9, {152: (NOW - 10) * 1000, 323: (NOW - 2) * 1000}),
    ],
)
def test_each_form_of_time(version, times):
    flows = flows_in(version, [*((kind, 8) for kind in times), *FIELDS], FLOW | times)
    assert flows.select("start", "end").row(0) == ((NOW - 10) * 10**6, (NOW - 2) * 10**6)


@pytest.mark.parametrize(
    ("counters", "packets", "size"),
    [
        ({2: 3, 1: 300, 86: 50, 85: 5000, 24: 3, 23: 300}, [3, 0], [300, 0]),
        ({86: 50, 85: 5000, (86, 29305): 4, (85, 29305): 400}, [50, 4], [5000, 400]),
        ({2: 3, 1: 300, (2, 29305): 4, (1, 29305): 400, (2, 9): 77}, [3, 4], [300, 400]),
        ({231: 300, 232: 400}, [0, 0], [300, 400]),
    ],
)
def test_totals_are_never_added_to_deltas(counters, packets, size):
    fields = [(key[0], 4, key[1]) if isinstance(key, tuple) else (key, 4) for key in counters]
    assert flows_in(10, ENDS + fields, FLOW | counters).select("packets", "size").row(0) == (packets, size)


def test_nat_and_a_packet_that_is_counted_coming_in_and_going_out():
    fields = [*FIELDS, (226, 4), (10, 2), (61, 1)]
    hidden = FLOW | {12: "10.0.0.5", 226: "203.0.113.10", 10: 1}
    flows = flows_in(9, fields, hidden, FLOW | {226: "10.0.0.5", 10: 1, 61: 1}, FLOW | {10: 2, 61: 1})
    assert [address_text(0, lo) for lo in flows["public_dst_lo"]] == ["203.0.113.10", "::", "::"]
    assert flows["is_recount"].to_list() == [False, True, False]


def test_sampled_headers_in_sflow_and_ipfix():
    tagged = FRAME[:12] + b"\x88\xa8\0\1\x81\0\0\2" + FRAME[12:]
    samples = (sflow_sample(FRAME, 486, 64), sflow_sample(tagged, 494, 128, True), sflow_sample(FRAME[:20], 486, 64))
    flows, _ = decode(sflow(*samples, agent="2001:db8::9"))
    assert flows.select("dst_port", "sampling", pl.col("size").arr.first()).rows() == [
        (5000, 64, 486),
        (5000, 128, 494),
        (0, 64, 486),
    ]
    assert address_text(flows["exporter_hi"][0], flows["exporter_lo"][0]) == "2001:db8::9"
    framed = flows_in(10, [(312, 2), (315, 0xFFFF)], {312: 486, 315: FRAME})
    assert framed.select("dst_ip", "src_port", "packets", "size").row(0) == ("203.0.113.10", 123, [1, 0], [486, 0])


def test_gaps_in_sequence_are_counted_and_reordering_is_not():
    def gaps(*numbers):
        return decode(*(netflow5(FLOW, FLOW, sequence=number % 2**32) for number in numbers))[1].sequence_gaps

    assert (gaps(0, 2, 10), gaps(0, 4, 2, 6), gaps(-2, 0), gaps(10**9, 0)) == (6, 0, 0, 0)


def test_one_exporter_cannot_use_up_anothers_room():
    greedy = [(message(9, template(9, 256 + at, FIELDS * 100), domain=at % 300), "192.0.2.66", 1) for at in range(900)]
    flows, health = decode(message(9, template(9, 256, FIELDS)), *greedy, message(9, data_set(256, FIELDS, FLOW)))
    assert flows.height == 1 and health.lost["datagrams from exporters beyond the limit"] == 3 * (300 - 256)


RICH = [*FIELDS, (27, 16), (82, 0xFFFF), (315, 0xFFFF), (152, 8), (22, 4), (48, 1)]
SEEDS = [
    *(
        message(
            version,
            template(version, 256, RICH),
            options_template(version, 300, [(34, 4)]),
            options(300, [(34, 4)], {34: 9}),
            data_set(256, RICH, FLOW, {315: FRAME}),
        )
        for version in (9, 10)
    ),
    netflow5(FLOW, FLOW),
    sflow(sflow_sample(FRAME, 486, 64), sflow_sample(FRAME, 486, 64, True)),
]
EDITS = st.lists(
    st.tuples(st.integers(0, 300), st.binary(max_size=4) | st.sampled_from([b"\xff" * 4, bytes(4)])), max_size=6
)


@given(st.sampled_from(SEEDS), EDITS, st.integers(0, 400))
def test_any_bytes_leave_another_exporters_flows_whole(seed, edits, end):
    damaged = bytearray(seed)
    for at, replacement in edits:
        damaged[at % len(seed) : at % len(seed) + len(replacement)] = replacement
    good = [message(9, template(9, 256, FIELDS)), *[message(9, data_set(256, FIELDS, FLOW | {2: 777}))] * 3]
    for bad in (bytes(damaged), bytes(damaged[:end])):
        flows, _ = decode(*good, (bad, "192.0.2.66", 1), good[1], (bad, "192.0.2.66", 1))  # last, to end the buffer
        assert sent(flows).count(777) == 4 and (flows["end"] >= flows["start"]).all()
        with suppress(InputError):
            decode(content=SEEDS[1] + bad)


def test_nothing_is_read_out_of_bounds(tmp_path):
    env = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0", "NUMBA_CACHE_DIR": str(tmp_path)}
    call(
        tmp_path, sys.executable, "-m", "pytest", "-q", Path(__file__).parent, "-k", "any_bytes or snap_length", env=env
    )


def send(listening, *payloads, source="127.0.0.1"):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.bind((source, 0))
        for payload in payloads:
            sender.sendto(payload, listening.addresses[0])


def test_the_collector_binds_loopback_goes_on_after_rubbish_and_places_flows_by_arrival():
    with Collector([":0"]) as listening:
        send(listening, b"rubbish", SEEDS[1][:30], netflow5(FLOW | {22: 90_000, 21: 98_000}, now=1000), SEEDS[3])
        by_count = {len(flows): flows for flows in listening.receive(5)}
        assert listening.addresses[0][0] == "127.0.0.1" and listening.receive(0) == []
    assert by_count[1].end[0] - by_count[1].start[0] == 8 * 10**6
    assert by_count[2].end[0] - by_count[1].end[0] == pytest.approx(2 * 10**6, abs=10**5)
    assert listening.health.notes == ["1 datagrams of no known protocol", "1 datagrams that were cut off or malformed"]


@pytest.mark.skipif(sys.platform != "linux", reason="it needs a second loopback address, and the kernel's count")
def test_the_collector_keeps_to_its_list_and_reports_the_kernels_drops(monkeypatch):
    monkeypatch.setattr(collector, "SOCKET_BYTES", 4096)
    with Collector(["127.0.0.1:0"], read_networks(["127.0.0.1"], Path(), "")) as listening:
        send(listening, netflow5(FLOW), source="127.0.0.2")
        assert listening.receive(5) == []
        send(listening, *[netflow5(FLOW)] * 100)
        received = sum(map(len, listening.receive(5)))
        send(listening, netflow5(FLOW))
        listening.receive(5)
        with pytest.raises(InputError, match="Cannot listen"):
            Collector([f":{listening.addresses[0][1]}"])
    assert listening.health.lost["datagrams from exporters that are not allowed"] == 1
    assert listening.health.lost[collector.DROPPED] == 100 - received > 0
