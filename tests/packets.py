"""Recorded and simulated floods, as arrays."""

import numpy as np

from floodwall.detection.detecting import Detection
from floodwall.detection.exporters import ExporterSettings
from floodwall.detection.rule import by_rule
from floodwall.detection.watch import Watch
from floodwall.simulation import floods, legitimate
from floodwall.simulation.attacks import launch
from floodwall.simulation.conversations import EPOCH
from floodwall.simulation.scenarios import Plan, between, scenario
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


def events(packets, hold=15, **options):
    return list(Watch(by_rule, hold, **options).over(packets))


def started(found):
    return [(event.victim, event.vector) for event in found if event.event == "start"]


def detected(path, exporters=None):
    return Detection(Watch(by_rule, 15), exporters or ExporterSettings(), [path], None, None).findings(False)


def at_the_host(name, rate, is_new=False, seconds=24, seed=100):
    return scenario([Plan(name, rate, is_new)], np.random.default_rng(seed), seconds)


def attacked(*attacks_from, seconds=10, seed=0):
    """A quiet host, and each (attack, onset) on it."""
    scene = Scene(np.random.default_rng(seed), seconds)
    scene.visit(legitimate.api_call, 10, -1)
    for attack, onset in attacks_from:
        launch(scene, attack, onset)
    return in_time_order(between([*scene.ordinary, *scene.attack], 0, seconds))


def traffic(*floods_from_to, seconds=4, pool=None):
    """Ordinary visits throughout, and a SYN flood at each (rate, start, end)."""
    scene = Scene(np.random.default_rng(0), seconds)
    scene.visit(legitimate.api_call, 30, 0)
    for rate, start, end in floods_from_to:
        scene.seconds = end
        scene.flood(lambda talk: talk.send(True, flags=floods.SYN, after=0), rate, start, pool)
    packets = in_time_order(*scene.ordinary, *scene.attack)
    return packets[packets["time"] < (EPOCH + seconds) * 1e6]
