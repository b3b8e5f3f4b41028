"""The same two flows, as each program logs them."""

import gzip
import json

import polars as pl
import pytest
from helpers import floodwall, floodwall_json
from hypothesis import given
from hypothesis import strategies as st

from floodwall.records.flows import ACK, FIN, PSH, SYN
from floodwall.sources.folders import find_files
from floodwall.sources.tables import delimited, json_lines
from floodwall.sources.tables.reader import read_records
from floodwall.support.errors import InputError

T = 1_700_000_000
# Ends, protocol, start, seconds, and packets and bytes forward.
FLOWS = [
    ("198.51.100.1", 40000, "203.0.113.10", 443, 6, T, 2, 9, 1800),
    ("2001:db8::1", 123, "2001:db8::2", 5000, 17, T + 1, 0, 1, 468),
]


def text(header, row, footer=""):
    return (
        header
        + "".join(
            row.format(*flow, name={6: "TCP", 17: "UDP"}[flow[4]], end=flow[5] + flow[6], clock=20 + flow[5] - T) + "\n"
            for flow in FLOWS
        )
        + footer
    )


def objects(make):
    return [make(*flow) for flow in FLOWS]


def lines(items):
    return "".join(json.dumps(item) + "\n" for item in items)


def iso(seconds, zone=""):
    return f"2023-11-14T{23 if zone else 22}:13:{20 + seconds - T}.000{zone}"


ZEEK = "ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto duration history"
ZEEK += " orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes"
ZEEK_HEAD = "#separator \\x09\n#path\tconn\n#fields\t" + ZEEK.replace(" ", "\t")
ZEEK_ROW = "{5}.0 C1 {0} {1} {2} {3} {name} {6} ShADadF {7} {8} 0 0".replace(" ", "\t")
LOGS = {
    "zeek": text(ZEEK_HEAD + "\n#types\ttime\n", ZEEK_ROW, "#close\t2023\n"),
    "zeek, labelled": text(
        ZEEK_HEAD + "\ttunnel_parents   label   detailed-label\n", ZEEK_ROW + "\t-   Malicious   DDoS"
    ),
    "zeek, as JSON": lines(
        objects(
            lambda s, sp, d, dp, p, t, dur, n, size: dict(
                zip(
                    ZEEK.split(),
                    (t, "C1", s, sp, d, dp, {6: "tcp", 17: "udp"}[p], dur, "ShADadF", n, size, 0, 0),
                    strict=True,
                )
            )
        )
    ),
    "suricata": lines(
        {"event_type": kind} | flow
        for flow in objects(
            lambda s, sp, d, dp, p, t, dur, n, size: {
                "src_ip": s,
                "src_port": sp,
                "dest_ip": d,
                "dest_port": dp,
                "proto": {6: "TCP", 17: "UDP"}[p],
                "flow": {
                    "start": iso(t, "+0100"),
                    "end": iso(t + dur, "+0100"),
                    "pkts_toserver": n,
                    "bytes_toserver": size,
                },
                "tcp": {"tcp_flags_ts": "1b"},
            }
        )
        for kind in ("alert", "flow")
    ),
    "nfdump": text(
        "ts,te,td,sa,da,sp,dp,pr,flg,ipkt,ibyt,opkt,obyt\n",
        "2023-11-14 22:13:{clock},,{6}.000,{0},{2},{1},{3},{name},...AP.SF,{7},{8},0,0",
        "Summary\nflows,bytes,packets,avg_bps,avg_pps,avg_bpp\n2,2268,10,0,0,0\n",
    ),
    "nfdump, since 2024": text(
        "firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,packets,bytes,flows\n",
        "2023-11-14 22:13:{clock}.000,{6},{4},{0},{1},{2},{3},{7},{8},1",
    ),
    "nfdump, as JSON": json.dumps(
        objects(
            lambda s, sp, d, dp, p, t, dur, n, size: {
                "first": iso(t),
                "last": iso(t + dur),
                "in_packets": n,
                "in_bytes": size,
                "proto": p,
                "tcp_flags": "...AP.SF",
                "src_port": sp,
                "dst_port": dp,
                f"src{6 if ':' in s else 4}_addr": s,
                f"dst{6 if ':' in s else 4}_addr": d,
            }
        ),
        indent=1,
    ),
    "goflow2": lines(
        objects(
            lambda s, sp, d, dp, p, t, dur, n, size: {
                "time_flow_start_ns": t * 10**9,
                "time_flow_end_ns": (t + dur) * 10**9,
                "sampling_rate": 0,
                "bytes": size,
                "packets": n,
                "src_addr": s,
                "dst_addr": d,
                "proto": {6: "TCP", 17: "UDP"}[p],
                "src_port": sp,
                "dst_port": dp,
                "tcp_flags": 27,
            }
        )
    ),
    "aws-vpc": text("", "2 123456789010 eni-1 {0} {2} {1} {3} {4} {7} {8} {5} {end} ACCEPT OK"),
    "aws-vpc, in the user's order": text(
        "bytes dstaddr dstport end packets protocol srcaddr srcport start tcp-flags\n",
        "{8} {2} {3} {end} {7} {4} {0} {1} {5} 3",
    ),
    "nf": text(
        "FLOW_START_MILLISECONDS,IPV4_SRC_ADDR,L4_SRC_PORT,IPV4_DST_ADDR,L4_DST_PORT,PROTOCOL,IN_BYTES,IN_PKTS,FLOW_DURATION_MILLISECONDS,Label,Attack\n",
        "{5}000,{0},{1},{2},{3},{4},{8},{7},{6}000,1,DDoS",
    ),
}


def read(tmp_path, content):
    (path := tmp_path / "flows.log").write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_records(path))


def as_rows(batches):
    return [
        (
            *details[:5],
            flows.start[at] / 1e6,
            (flows.end - flows.start)[at] / 1e6,
            flows.packets[at, 0],
            flows.size[at, 0],
        )
        for batch in batches
        for flows in [batch.table.flows]
        for at, details in enumerate(batch.details.rows())
        if batch.usable[at]
    ]


@pytest.mark.parametrize("chunk", [150, 1 << 20])
@pytest.mark.parametrize("form", LOGS)
def test_each_log_gives_the_same_flows(tmp_path, monkeypatch, form, chunk):
    for reader in (delimited, json_lines):
        monkeypatch.setattr(reader, "CHUNK_BYTES", chunk)
    for saved in (LOGS[form], gzip.compress(b"\xef\xbb\xbf" + LOGS[form].replace("\n", "\r\n").encode())):
        batches = read(tmp_path, saved)
        assert as_rows(batches) == FLOWS and sum(map(len, batches)) == 2
        assert batches[0].dialect.name == form.partition(",")[0]
    assert batches[0].table.flows.flags[0, 0] in (-1, SYN | ACK | FIN, SYN | ACK | FIN | PSH)
    assert ("fwd_flags" in batches[0].columns) == (form not in ("nfdump, since 2024", "aws-vpc", "nf"))


@given(st.sampled_from(list(LOGS)), st.lists(st.tuples(st.integers(0, 2000), st.binary(max_size=3)), max_size=4))
def test_damage_gives_flows_or_a_message(tmp_path, form, edits):
    content = bytearray(LOGS[form].encode() * (1 if form == "nfdump, as JSON" else 2))
    for at, replacement in edits:
        content[at % len(content) : at % len(content) + 1] = replacement
    try:
        assert len(as_rows(read(tmp_path, bytes(content)))) >= (4 if not edits and form != "nfdump, as JSON" else 0)
    except InputError as error:
        assert edits and "flows.log" in str(error)


def test_a_broken_row_costs_no_other_and_one_with_no_data_is_no_flow(tmp_path):
    more = "2 1 eni-1 - - - - - - - 1 2 - NODATA\n2 1 eni-1 10.0.0.1 10.0.0.2 1 2 6 many 9 1700000000 1700000000 - OK\n"
    (batch,) = read(tmp_path, LOGS["aws-vpc"] + more)
    assert batch.reason.to_list()[1:] == [
        None,
        "the row counts no traffic",
        "fwd_packets is out of range or not a number",
    ]
    assert read(tmp_path, LOGS["nfdump"].replace(",TCP,", ",,"))[0].reason.to_list() == ["protocol is missing", None]
    batches = read(tmp_path, "{broken\n".join(LOGS["goflow2"].splitlines(True)) + '{"bytes": 1')
    assert [reason for batch in batches for reason in batch.reason] == [None, "the line is not JSON"] * 2


def test_labels_and_a_duration_that_has_wrapped(tmp_path):
    labelled = LOGS["zeek, labelled"].replace("Malicious   DDoS", "Benign   -", 1)
    assert read(tmp_path, labelled)[0].details["label"].to_list() == ["Benign", "DDoS"]
    (batch,) = read(tmp_path, LOGS["nf"].replace(",2000,", ",4292967,"))
    assert as_rows([batch]) == FLOWS and batch.details["label"][0] == "DDoS"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LOGS["nfdump"].replace("ibyt", "other"), "looks like a log of nfdump, but has no"),
        (LOGS["nfdump"].replace(",1800,", ',"1,000",'), "thousands separators"),
        (b"\x0c\xa5\x01\0" + bytes(100), "nfdump -r FILE -o json"),
        ('{"ts": 1, "query": "example"}\n', "not a flow log"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_of_a_sensors_folder_only_the_flow_logs_are_read(tmp_path):
    files = {"conn.log": LOGS["zeek"], "eve.json": LOGS["suricata"], "dns.log": "#fields\tts\tquery\n", "notes.txt": ""}
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    found, passed_over = find_files(tmp_path)
    assert ([file.path.name for file in found], passed_over) == (["conn.log", "eve.json"], ["dns.log", "notes.txt"])


def test_meter_writes_what_reads_back_and_inspect_advises(tmp_path):
    (tmp_path / "a.log").write_text(LOGS["aws-vpc"].replace(f" {T + 2} ", f" {T + 600} "))
    floodwall(tmp_path, "meter", "a.log", "-o", "out.parquet")
    assert as_rows(read_records(tmp_path / "out.parquet")) == as_rows(read_records(tmp_path / "a.log"))
    assert pl.read_parquet(tmp_path / "out.parquet")["fwd_bytes"].to_list() == [1800, 468]
    found = floodwall_json(tmp_path, "inspect", "a.log")
    assert (found["packets"], found["bytes"], found["sampling_rates"]) == (10, 2268, [])
    assert ["active time-out" in one or "TCP flags" in one for one in found["advice"]] == [True, True]
