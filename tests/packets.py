"""Recorded and simulated floods, as arrays."""

import numpy as np

from floodwall.simulation import floods, legitimate
from floodwall.simulation.conversations import EPOCH
from floodwall.simulation.scene import Scene
from floodwall.sources.packets.metering import Packets
from floodwall.sources.packets.packet import in_time_order

FAST_FLOODS = {
    "CIC-DDoS-2019-SynFlood.pcap": ("192.168.50.4", "SYN flood", False),
    "pkt.TCP.synflood.spoofed.pcap": ("10.10.10.10", "SYN flood", True),
    "amp.UDP.snmp.src161.pcapng": ("10.10.10.10", "SNMP reflection", False),
    "amp.UDP.isakmp.pcap": ("10.10.10.10", "ISAKMP reflection", False),
}


def load(path):
    return np.concatenate(list(Packets([path])))


def traffic(*floods_from_to, seconds=4, pool=None):
    """Ordinary visits throughout, and a SYN flood at each (rate, start, end)."""
    scene = Scene(np.random.default_rng(0), seconds)
    scene.visit(legitimate.api_call, 30, 0)
    for rate, start, end in floods_from_to:
        scene.seconds = end
        scene.flood(lambda talk: talk.send(True, flags=floods.SYN, after=0), rate, start, pool)
    packets = in_time_order(*scene.ordinary, *scene.attack)
    return packets[packets["time"] < (EPOCH + seconds) * 1e6]
