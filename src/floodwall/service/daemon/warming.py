"""Running a made-up flood through a spare engine, so that no kernel is compiled or loaded during a real one."""

import io
import struct
import time
from pathlib import Path

import numpy as np

from floodwall.detection.arriving import Arriving
from floodwall.detection.cutting import steps_over
from floodwall.detection.exporting import as_exported
from floodwall.detection.feeds import Feeds
from floodwall.detection.flow_input import Arrived
from floodwall.detection.policy import Policy
from floodwall.detection.rule import by_rule
from floodwall.detection.watch import Watch
from floodwall.monitoring.history.database import Database
from floodwall.monitoring.log import TrafficLog
from floodwall.records.flows import Flows
from floodwall.runtime.bitsliced import plan_of, sum_trees
from floodwall.service.daemon.demo import one_round
from floodwall.service.daemon.engine import Engine
from floodwall.service.daemon.keeper import Keeper
from floodwall.sources.exports.datagrams import DATAGRAM, Datagrams, read_headers
from floodwall.sources.exports.decoder import Decoder
from floodwall.sources.exports.files import datagrams_of
from floodwall.sources.packets.captures import Capture
from floodwall.sources.packets.pace import Pace
from floodwall.workspace.params import WatchParams

# An empty sFlow datagram; and in NetFlow v9, a template and an options template, each with a record.
_SFLOW = struct.pack(">7I", 5, 1, 1, 0, 0, 0, 0) + bytes(64)
_NETFLOW = struct.pack(">HH16x", 9, 4) + struct.pack(">6H", 0, 12, 256, 1, 2, 4) + struct.pack(">2HI", 256, 8, 1)
_NETFLOW += struct.pack(">9H", 1, 18, 257, 4, 4, 1, 4, 34, 4) + struct.pack(">2H2I", 257, 12, 0, 1)
_CAPTURE = (
    struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 20, 101)
    + struct.pack("<4I", int(time.time()), 0, 20, 20)
    + b"E".ljust(20, b"\0")
)


def _decode() -> None:
    rows = np.zeros(2, DATAGRAM)
    rows["at"][1], rows["end"] = len(_SFLOW), np.cumsum([len(_SFLOW), len(_NETFLOW)])
    list(Decoder(live=True).decode(Datagrams(np.frombuffer(_SFLOW + _NETFLOW, np.uint8), rows)))


def _sum_a_tree() -> None:
    """Also with no champion, since one with an incident model may be promoted in the middle of a flood."""
    nodes, zeros = np.arange(3), np.zeros(3, np.float32)  # one split, and its two leaves
    plan = plan_of(
        nodes[:1], leaf=nodes > 0, feature=0 * nodes, limit=zeros, left=nodes + 1, right=nodes + 2, value=zeros
    )
    sum_trees(np.zeros((1, 1), np.float32), plan)


def warm_up(with_packets: bool, with_flows: bool) -> None:
    _sum_a_tree()
    packets, inputs = one_round(0, seconds=2.5, onset=0.5), []
    if with_packets:
        capture = Capture(io.BufferedReader(io.BytesIO(_CAPTURE)), "")
        for chunk in capture.with_payloads():
            read_headers(*datagrams_of(chunk))
            Pace().steady(chunk.packets)
        inputs.append(steps_over(packets))
    if with_flows:
        _decode()
        for rows in (as_exported(packets), as_exported(packets, 4, merged=False)):
            inputs.append(Arriving().run([Arrived(Flows.from_rows(rows), np.ones(len(rows), bool))]))
    for steps in inputs:
        keeper = Keeper(Database(Path()), WatchParams(), Feeds())  # which is never given a turn
        engine = Engine(Watch(by_rule, 2, Policy()), keeper, TrafficLog(Path(), 0, {}), lambda _: None, lambda _: None)
        for step in steps:
            engine.step(step)
        engine.finish()
