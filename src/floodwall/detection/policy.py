"""The operator's word: what to watch, whom to trust, and each network's limits and exemptions."""

import ipaddress
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from floodwall.detection.measures import Measure
from floodwall.detection.rows import ALL_VECTORS, HOST, Rows
from floodwall.detection.windows import Window
from floodwall.mitigation.rules import Exemption, Spared
from floodwall.records.addresses import Target
from floodwall.records.flows import Flows
from floodwall.records.networks import Network, Networks
from floodwall.records.schema import FRAGMENT, ICMP, ICMP6, TCP, UDP, Array
from floodwall.sources.address_lists import read_networks
from floodwall.workspace.params import DetectParams, LimitParams

FULL = 0.8  # of a link's capacity
_PROTOCOLS = {"tcp": [TCP], "udp": [UDP], "icmp": [ICMP, ICMP6], "gre": [47], "esp": [50], "fragments": [FRAGMENT]}


def _exemption(traffic: str, network: Network) -> Exemption:
    """`traffic` is as under `exempt`. Its port is the destination's, since anyone can pick a source port."""
    protocol, _, port = traffic.partition("/")
    return Exemption(network, frozenset(_PROTOCOLS.get(protocol, ())), int(port) if port else None)


@dataclass(frozen=True)
class Policy:
    own: Networks = field(default_factory=Networks)  # if any are given, only these are watched
    never_drop: Networks = field(default_factory=Networks)
    known_bad: Networks = field(default_factory=Networks)
    limits: list[tuple[Networks, LimitParams]] = field(default_factory=list)  # the narrowest last

    @classmethod
    def of(cls, params: DetectParams, folder: Path) -> Policy:
        def read(name: str) -> Networks:
            return read_networks(getattr(params, name), folder, f"params.yaml: detect.{name}")

        narrowing: list[Network] = sorted(map(ipaddress.ip_network, params.networks), key=lambda one: one.prefixlen)
        limits = [(Networks([network]), params.networks[str(network)]) for network in narrowing]
        return cls(read("own_networks"), read("never_drop"), read("known_bad"), limits)

    @cached_property
    def spared(self) -> Spared:
        """The same as `spares`, for rules."""
        exemptions = [_exemption(traffic, it.networks[0]) for it, limits in self.limits for traffic in limits.exempt]
        return Spared(self.never_drop.networks, exemptions)

    def is_own(self, hi: Array, lo: Array) -> Array:
        return self.own.contain(hi, lo) if self.own else np.ones(len(hi), bool)

    def spares(self, flows: Flows) -> Array:
        """The flows that neither count towards an incident nor are dropped."""
        spared = self.never_drop.contain(*flows.sources)
        for network, protocols, port in self.spared.traffic:
            is_its = Target.of(network).covers(*flows.destinations)
            is_its &= np.isin(flows.protocol, list(protocols)) if protocols else True
            spared |= is_its if port is None else is_its & (flows.dst_port == port)
        return spared

    def watched(self, window: Window) -> Window:
        """What leaves the operator's networks is kept too, since it shows what was asked for, and may be a flood."""
        if not (self.own or self.never_drop or self.limits):
            return window
        flows = window.flows
        kept = (self.is_own(*flows.destinations) | self.is_own(*flows.sources)) & ~self.spares(flows)
        return window if kept.all() else window.only(kept)

    def over_limits(self, rows: Rows) -> Array:
        """The vectors that have a large part in taking a host past one of its limits."""
        is_over = np.zeros(len(rows.code), bool)
        if not self.limits:
            return is_over
        for measure, setting, unit in ((Measure.PACKETS, "max_packets", 1), (Measure.BYTES, "max_mbps", 1e6 / 8)):
            if named := [(network, most) for network, limits in self.limits if (most := getattr(limits, setting))]:
                allowed, rate = np.full(len(is_over), np.inf), rows.steadied[measure]
                for network, most in named:
                    allowed[network.contain(rows.hi, rows.lo)] = most * unit
                is_over |= (rate[rows.total] > allowed) & (rate >= rate[rows.total] / 4)
        return is_over & (rows.level == HOST) & (rows.code != ALL_VECTORS)

    def full_links(self, window: Window) -> Iterator[Target]:
        """Give the whole window, since exempt traffic fills a link too."""
        for network, limits in self.limits:
            if limits.capacity_mbps:
                into, back = network.contain(*window.flows.destinations), network.contain(*window.flows.sources)
                size = window.size[into & ~back].sum() + window.activity["reply_size"][back & ~into].sum()
                if 8 * size / window.length >= FULL * limits.capacity_mbps:  # bits a microsecond are megabits a second
                    yield Target.of(network.networks[0])


NO_POLICY = Policy()
