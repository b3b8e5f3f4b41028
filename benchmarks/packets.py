"""`meter` and `detect`, beside softflowd."""

import socket
from collections.abc import Iterator
from pathlib import Path

from benchmarks.inputs import write_pcap
from benchmarks.rig import Race, Rig, cost, in_turns
from floodwall.support.errors import RunError


def _softflowd(capture: Path, packets: int) -> float:
    """With its defaults, exporting NetFlow v9 to a port on loopback that nothing reads."""
    with socket.socket(type=socket.SOCK_DGRAM) as sink:
        sink.bind(("127.0.0.1", 0))
        options = ["-v", 9, "-n", f"127.0.0.1:{sink.getsockname()[1]}", "-p", "pid", "-c", "none"]
        spent = cost(["softflowd", "-d", "-r", capture.name, *options], capture.parent)
    if f"Packets processed: {packets}" not in spent.output:
        raise RunError(f"softflowd did not meter all {packets:,} packets, so the race would not be fair.")
    return spent.seconds


def _races(rig: Rig, flood: bool) -> Iterator[Race]:
    capture = write_pcap(rig.scratch / "traffic.pcap", flood, packets := rig.scaled(10_000_000))
    measures = (
        lambda: _softflowd(capture, packets),
        lambda: rig.floodwall("meter", capture, "-o", rig.scratch / "records.parquet").seconds,
        lambda: rig.floodwall("detect", capture).seconds,
    )
    theirs, meter, detect = in_turns(measures, 5)
    for command, ours, must in (("meter", meter, 2), ("detect", detect, 1.5)):
        work = f"`{command}`, {packets:,} {'spoofed' if flood else 'ordinary'} packets"
        yield Race(work, "softflowd", f"{ours:.1f} s", f"{theirs:.1f} s", theirs / ours, must)
    capture.unlink()


def ordinary_packets(rig: Rig) -> Iterator[Race]:
    return _races(rig, False)


def spoofed_packets(rig: Rig) -> Iterator[Race]:
    return _races(rig, True)
