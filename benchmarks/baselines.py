"""What the baselines of a large network cost."""

import numpy as np

from benchmarks.inputs import write_packets
from benchmarks.rig import FLOODWALL, Rig, cost
from experiments.lab import Table, table
from floodwall.pipeline.scaffold import create
from floodwall.records.addresses import V4
from floodwall.records.flows import ACK
from floodwall.records.schema import TCP, UDP, Array
from floodwall.simulation.conversations import EPOCH
from floodwall.sources.packets.packet import PACKET

HOSTS, MOST_MB = 200_000, 500
KINDS = ((TCP, 443), (UDP, 53), (UDP, 27_000))  # of traffic, at every host
PACKETS, SECONDS = 6, 60  # in each flow; and in all


def _traffic(hosts: int) -> Array:
    flow = np.repeat(np.arange(hosts * len(KINDS), dtype=np.uint64), PACKETS)
    packets, (host, kind) = np.zeros(len(flow), PACKET), np.divmod(flow, np.uint64(len(KINDS)))
    packets["time"] = (EPOCH + np.linspace(0, SECONDS, len(flow))) * 1e6
    packets["src_lo"], packets["dst_lo"] = host + np.uint64(V4 | 11 << 24), host + np.uint64(V4 | 10 << 24)
    packets["protocol"], packets["dst_port"] = np.array(KINDS)[kind].T
    packets["src_port"], packets["flags"], packets["length"] = 40_000, ACK, 100
    return packets


def run(rig: Rig) -> list[Table]:
    workspace, hosts = create(rig.scratch / "learning", None), rig.scaled(HOSTS)
    large = write_packets(rig.scratch / "hosts.pcap", _traffic(hosts))
    small = write_packets(rig.scratch / "few.pcap", _traffic(1000))
    runs = (("`detect`, before", "detect", small), ("`learn`", "learn", large), ("`detect`, after", "detect", small))
    costs = {name: cost([*FLOODWALL, command, path], workspace.root) for name, command, path in runs}
    added = costs["`detect`, after"].megabytes - costs["`detect`, before"].megabytes
    rig.require(added <= MOST_MB, f"{MOST_MB} MB for the baselines")
    note = f"The baselines add {added:,.0f} MB, and their file has {workspace.baselines.stat().st_size / 1e6:,.0f} MB."
    rows = [[name, f"{one.seconds:.1f}", f"{one.megabytes:,.0f}"] for name, one in costs.items()]
    return [table(f"{hosts:,} hosts with {len(KINDS)} kinds of traffic each", ("", "Seconds", "Peak MB"), rows, note)]
