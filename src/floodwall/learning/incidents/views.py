"""The same packets as different operators would see them."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from floodwall.detection.conversations import conversations_in
from floodwall.detection.cutting import steps_over
from floodwall.detection.spreading import steps_of
from floodwall.detection.tables import grouped
from floodwall.detection.windows import GRACE, TICK, Step
from floodwall.records.addresses import address_keys
from floodwall.records.flows import ENDPOINTS, FORWARD, UNKNOWN, Flows, blank_rows
from floodwall.records.hashing import mix
from floodwall.records.schema import ICMP, ICMP6, TCP, Array

View = Literal["both ways", "inbound", "sFlow", "NetFlow"]
PAIRS: tuple[tuple[View, View], ...] = (("both ways", "sFlow"), ("inbound", "NetFlow"))
SFLOW_RATE = 64
ACTIVE_TIMEOUT = 60_000_000


def as_exported(packets: Array, rate: float = 1, merged: bool = True) -> Array:
    """The rows of flows that a router would export: one for each direction, or if not `merged`, for each sample."""
    packets = packets[np.random.default_rng(0).random(len(packets)) * rate < 1] if rate > 1 else packets
    keys = np.arange(len(packets), dtype=np.uint64)
    if merged:
        keys = (packets["time"] // ACTIVE_TIMEOUT).astype(np.uint64)
        for name, _ in ENDPOINTS:
            keys = mix(keys ^ packets[name])
    flows = grouped(keys)
    rows, first = blank_rows(len(flows.first)), packets.take(flows.first)
    for name, _ in ENDPOINTS:
        rows[name] = first[name]
    ends, flags = first["time"].copy(), first["flags"].copy()
    ends[flows.which] = packets["time"]
    np.bitwise_or.at(flags, flows.which, packets["flags"])
    rows["start"], rows["end"], rows["sampling"], rows["size"] = first["time"], ends, rate, 0
    rows["packets"][:, FORWARD], rows["size"][:, FORWARD] = np.bincount(flows.which), flows.sum(packets["size"])
    rows["flags"][:, FORWARD] = np.where(first["protocol"] == TCP, flags, np.int16(UNKNOWN))
    rows["icmp_type"] = np.where(np.isin(first["protocol"], (ICMP, ICMP6)), first["flags"], np.int16(UNKNOWN))
    return rows


def steps_over_flows(rows: Array) -> Iterator[Step]:
    if len(flows := Flows.from_rows(rows)):
        until = int(flows.end.max()) + TICK
        yield from steps_of(conversations_in(flows), flows, int(flows.start.min()), until)
        yield Step(until + GRACE, paused=True)


def inbound(packets: Array, inside: Array) -> Array:
    """All but what the /16s of the IPv4 addresses `inside` send."""
    return packets.compress(~np.isin(packets["src_lo"] >> np.uint64(16), inside >> np.uint64(16)))


def steps_in(view: View, packets: Array, inside: Array) -> Iterator[Step]:
    if view in ("both ways", "inbound"):
        return steps_over(inbound(packets, inside) if view == "inbound" else packets)
    return steps_over_flows(as_exported(packets) if view == "NetFlow" else as_exported(packets, SFLOW_RATE, False))


def flow_keys(flows: Array | Flows) -> Array:
    """Enough to tell an attack's flows from the others."""
    field = vars(flows) if isinstance(flows, Flows) else flows
    return address_keys(address_keys(field["src_lo"], field["dst_lo"]), field["src_port"].astype(np.uint64))
