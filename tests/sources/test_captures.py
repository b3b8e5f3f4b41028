import gzip
import signal
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import BIN, floodwall, packet
from hypothesis import given
from hypothesis import strategies as st
from pcaps import LINKS, pcap, pcapng

from floodwall.detection.capture_records import read_capture
from floodwall.records.flows import SYN
from floodwall.records.schema import CORE, FRAGMENT, UDP
from floodwall.sources.packets import captures
from floodwall.sources.packets.metering import Packets
from floodwall.sources.tables.reader import read_records
from floodwall.support.errors import InputError
from floodwall.support.output import writing_frames

T = 1_700_000_000_000_000
PACKETS = np.concatenate(
    [
        packet(T + 1, flags=SYN, window=5840),
        packet(T + 999_999, "10.0.0.2:80", "10.0.0.1:1000", 1400),
        packet(T + 2_000_000, "2001:db8::1:53", "2001:db8::2:9", 700, 0, UDP, 0),
        packet(T + 2_500_000, "2001:db8::1:443", "2001:db8::2:9", 3),
    ]
)
FIELDS = [name for name in PACKETS.dtype.names if name != "size"]


def read(content):
    with tempfile.NamedTemporaryFile(suffix="edge.pcap") as file:
        Path(file.name).write_bytes(content)
        packets = Packets([Path(file.name)])
        return np.concatenate(list(packets)), packets.captures[0]


@pytest.mark.parametrize("write", [pcap, pcapng])
@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize(("order", "nano", "piece"), [("<", False, 7), (">", True, 1 << 20)])
def test_every_container_link_and_byte_order(monkeypatch, write, link, order, nano, piece):
    monkeypatch.setattr(captures, "READ_BYTES", piece)
    content = write(PACKETS, link, order, nano)
    for saved in (content, gzip.compress(content)):
        packets, capture = read(saved)
        assert packets[FIELDS].tolist() == PACKETS[FIELDS].tolist()
        assert capture.notes == []


@given(
    st.lists(
        st.tuples(st.sampled_from([pcap, pcapng]), st.sampled_from(list(LINKS)), st.sampled_from("<>")),
        min_size=2,
        max_size=4,
    ),
    st.sampled_from([7, 1 << 20]),
)
def test_captures_joined_end_to_end_are_read_whole(monkeypatch, parts, piece):
    monkeypatch.setattr(captures, "READ_BYTES", piece)
    packets, capture = read(b"".join(write(PACKETS, link, order) for write, link, order in parts))
    assert packets[FIELDS].tolist() == PACKETS[FIELDS].tolist() * len(parts) and capture.notes == []


def test_a_later_fragment_has_no_ports_and_a_first_one_has():
    datagram = packet(T, length=1472, protocol=UDP)
    first, later = (read(pcap(datagram, fragment=bits))[0][0] for bits in (0x2000, 185))
    assert (first["protocol"], first["dst_port"], first["length"]) == (UDP, 80, 1472)
    assert (later["protocol"], later["dst_port"], later["length"], later["size"]) == (FRAGMENT, 0, 0, 1500)


@pytest.mark.parametrize("write", [pcap, pcapng])
def test_a_cut_off_file_gives_what_it_holds_and_says_so(write):
    packets, capture = read(write(PACKETS)[:-5])
    assert len(packets) == 3
    assert capture.notes == ["the file is cut off after 3 usable packets"]


def test_skipped_packets_are_counted_and_none_usable_is_an_error():
    only_arp = pcap(PACKETS[:2]).replace(b"\x08\0\x45", b"\x08\x06\x45")
    assert read(only_arp + pcap(PACKETS)[24:])[1].skipped == {"not IP": 2}
    for content, message in ((only_arp, "2 skipped as not IP"), (b"", "is empty"), (b"Flow ID,Src IP", "not a pcap")):
        with pytest.raises(InputError, match=message):
            read(content)


SEEDS = [write(PACKETS, link) for write in (pcap, pcapng) for link in LINKS]
BYTES = st.binary(min_size=1, max_size=4) | st.sampled_from(
    [b"\0\0\0\0", b"\xff\xff\xff\xff", b"\x0c\0", b"\x81\0", b"\x4f"]
)


@given(st.sampled_from(SEEDS), st.lists(st.tuples(st.integers(4, 700), BYTES), max_size=8), st.integers(0, 800))
def test_any_bytes_give_packets_or_a_message(seed, edits, end):
    for count in range(len(edits) + 1):
        content = bytearray(seed)
        for at, replacement in edits[:count]:
            content[at % len(seed) : at % len(seed) + len(replacement)] = replacement
        for damaged in (content, content[:end], gzip.compress(content)[:end], content[:24] + content[end:]):
            try:
                packets, _ = read(bytes(damaged))
            except InputError as error:
                assert "edge.pcap" in str(error)
            else:
                assert len(packets) <= len(content) // 16
                assert packets["length"].min() >= 0 and packets["time"].min() >= 0


@pytest.mark.parametrize("link", LINKS)
def test_each_snap_length_gives_the_whole_packet_or_a_reason(link):
    for row in PACKETS:
        whole = pcap(np.array([row]), link)
        for snap in range(len(whole) - 40):
            # The cut frame comes last, so that a read past it is a read past the buffer.
            packets, capture = read(whole + whole[24:32] + snap.to_bytes(4, "little") + whole[36 : 40 + snap])
            assert len(packets) + sum(capture.skipped.values()) == 2
            assert packets[-1].tolist() == packets[0].tolist()


def test_the_command_reads_a_pipe_and_its_records_read_back(tmp_path):
    (tmp_path / "edge.bin").write_bytes(gzip.compress(pcapng(PACKETS)))
    with (tmp_path / "edge.bin").open("rb") as pipe:
        floodwall(tmp_path, "meter", "-", "-o", "out.csv", stdin=pipe)
    batch = next(read_records(tmp_path / "out.csv"))
    assert batch.details["dst_ip"].to_list() == ["10.0.0.2", "2001:db8::2", "2001:db8::2"]
    assert batch.columns["bwd_bytes"].tolist() == [1400, 0, 0] and batch.usable.all()


def test_ctrl_c_on_a_pipe_writes_what_has_come(tmp_path):
    packets = np.concatenate([packet(at, f"10.0.0.1:{at}") for at in range(1, 5001)])
    with subprocess.Popen(
        [BIN / "floodwall", "meter", "-", "-o", "out.csv"], cwd=tmp_path, stdin=subprocess.PIPE
    ) as live:
        live.stdin.write(pcap(packets))  # more than a pipe holds, so it returns only once the meter is reading
        live.stdin.flush()
        live.send_signal(signal.SIGINT)
        assert live.wait(60) == 0
    assert pl.read_csv(tmp_path / "out.csv").height == 5000


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_no_records_leave_an_earlier_output_as_it_was(tmp_path, name):
    (out := tmp_path / name).write_text("yesterday")
    with pytest.raises(InputError, match="No record came"), writing_frames(out):
        pass
    assert out.read_text() == "yesterday"


def test_it_agrees_with_the_java_meter(data):
    ends, agreeing, total = ["src_ip", "src_port", "dst_ip", "dst_port", "protocol"], 0, 0

    def frame(batches):
        return pl.concat(batch.details.select(ends).hstack(pl.DataFrame(batch.columns)) for batch in batches)

    for path in (data / "meter-reference").glob("*.java-2018-02.csv"):
        (capture,) = data.glob(f"captures/*/{path.name.partition('.java')[0]}.pcap*")
        java = frame(read_records(path)).filter(pl.col("protocol") > 0).with_row_index()
        close = [pl.col(name).is_close(pl.col(f"{name}_right"), rel_tol=1e-4, abs_tol=1e-3) for name in CORE]
        agreeing += java.join(frame(read_capture(capture)), on=ends).filter(close)["index"].n_unique()
        total += java.height
    assert total > 1000 and agreeing / total >= 0.99


def test_real_formats_are_read_or_declined(data):
    declined = set()
    for path in (data / "formats/captures").iterdir():
        try:
            assert len(read(path.read_bytes())[0])
        except InputError:
            declined.add(path.name)
    assert declined == {"802.1ad_QinQ.pcap", "dlt_ppp.pcap", "microsecs_big_endian.pcap"}  # ARP, PPP and netlink
