"""`meter` and `detect`, beside NFStream."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.inputs import write_pcap
from benchmarks.rig import PEERS, Race, Rig, cost
from floodwall.support.errors import RunError
from floodwall.support.parallel import CORES


def _nfstream(capture: Path, packets: int, meters: int) -> float:
    spent = cost([sys.executable, PEERS / "meter.py", capture, meters], capture.parent)
    if (counted := int(spent.output.split()[-1])) != packets:
        raise RunError(f"NFStream metered {counted:,} of {packets:,} packets, so the race would not be fair.")
    return spent.seconds


def _races(rig: Rig, flood: bool) -> Iterator[Race]:
    packets, capture = rig.scaled(5_000_000), rig.scratch / "traffic.pcap"
    write_pcap(capture, flood, trial := packets // 25)
    meters = min({1, CORES}, key=lambda meters: _nfstream(capture, trial, meters))
    theirs = _nfstream(write_pcap(capture, flood, packets), packets, meters)
    for command, more, must in (("meter", ["-o", rig.scratch / "records.parquet"], 10), ("detect", [], 5)):
        ours = min(rig.floodwall(command, capture, *more).seconds for _ in range(2))
        work = f"`{command}`, {packets:,} {'spoofed' if flood else 'ordinary'} packets"
        yield Race(work, "NFStream's metering", f"{ours:.1f} s", f"{theirs:.1f} s", theirs / ours, must)
    capture.unlink()


def ordinary_packets(rig: Rig) -> Iterator[Race]:
    return _races(rig, False)


def spoofed_packets(rig: Rig) -> Iterator[Race]:
    return _races(rig, True)
