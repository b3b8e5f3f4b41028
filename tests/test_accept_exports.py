"""Exports beside two other programs, tshark and softflowd, which `make accept` needs installed."""

import shutil
import socket
import subprocess
from collections import Counter
from xml.etree import ElementTree

import pytest
from exports import captured
from packets import FAST_FLOODS, detected

from floodwall.sources.tables.reader import read_batches

pytestmark = pytest.mark.accept

NETFLOW = {"src_ip": ("cflow.srcaddr", "cflow.srcaddrv6"), "dst_ip": ("cflow.dstaddr", "cflow.dstaddrv6")}
NETFLOW |= {
    "src_port": ("cflow.srcport",),
    "dst_port": ("cflow.dstport",),
    "packets": ("cflow.packets",),
    "size": ("cflow.octets",),
}
SFLOW = {"src_ip": ("ip.src", "ipv6.src"), "dst_ip": ("ip.dst", "ipv6.dst"), "size": ("sflow_245.header.frame_length",)}
SFLOW |= {"src_port": ("tcp.srcport", "udp.srcport"), "dst_port": ("tcp.dstport", "udp.dstport")}


def by_tshark(path, is_sflow):
    """Each record's fields, as far as tshark names them."""
    protocol, fields, heading = ("sflow", SFLOW, "low sample") if is_sflow else ("cflow", NETFLOW, "Flow ")
    command = [shutil.which("tshark"), "-n", "-r", path, "-d", f"udp.port==1-65535,{protocol}", "-T", "pdml"]
    tree = ElementTree.fromstring(subprocess.run(command, capture_output=True, check=True).stdout)
    for node in tree.iter("field"):
        if heading in node.get("show", "")[:22] or node.get("show", "").startswith("pdu "):
            shown = [(one.get("name"), one.get("show")) for one in node.iter("field")]
            found = {column: [value for name, value in shown if name in names] for column, names in fields.items()}
            if found["dst_ip"]:
                yield {
                    column: next((one for one in values if one not in ("0.0.0.0", "::")), values[0])
                    for column, values in found.items()
                    if values
                }


def test_each_record_that_tshark_reads_agrees(data):
    compared = 0
    for path in (data / "exports").rglob("*.pcap"):
        ours = []
        for flows in (batch.table.flows for batch in read_batches(path)):
            ours += flows.details().with_columns(packets=flows.packets[:, 0], size=flows.size[:, 0]).to_dicts()
        theirs = list(by_tshark(path, path.parent.name == "sflow"))
        for columns in {tuple(record) for record in theirs}:
            wanted = Counter(tuple(record.values()) for record in theirs if tuple(record) == columns)
            assert not wanted - Counter(tuple(str(record[name]) for name in columns) for record in ours), path
        compared += len(theirs)
    print(f"{compared:,} records agree")
    assert compared > 5000


def through_softflowd(capture, version, rate, folder):
    """The datagrams that it sends to a port on loopback."""
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32 << 20)
        listener.settimeout(0.5)
        where = ["-n", f"127.0.0.1:{listener.getsockname()[1]}", "-p", folder / "pid", "-c", "none"]
        sampling = ["-s", str(rate)] if rate > 1 else []
        command = [
            shutil.which("softflowd"),
            "-d",
            "-r",
            capture,
            "-v",
            str(version),
            "-m",
            "1000000",
            *sampling,
            *where,
        ]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as exporter:
            while True:
                try:
                    yield listener.recv(1 << 16)
                except TimeoutError:
                    if exporter.poll() is not None:
                        return


def test_the_recorded_floods_through_softflowd_have_their_victim_and_vector(data, tmp_path):
    wrong = []
    for name, (address, vector, _) in FAST_FLOODS.items():
        for version, rate in ((version, rate) for version in (5, 9, 10) for rate in (1, 10)):
            path = tmp_path / f"{name}-{version}-{rate}.pcap"
            path.write_bytes(captured(*through_softflowd(data / "captures/attack" / name, version, rate, tmp_path)))
            ends = [event for event in detected(path) if event.reason]
            print(name, version, rate, [(event.victim, event.vector, event.packets_per_second) for event in ends])
            wrong += [path.name] * ([(event.victim, event.vector) for event in ends] != [(address, vector)])
    assert wrong == []
