"""Which exporters to believe, and how they sample."""

import ipaddress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from floodwall.records.flows import FORWARD, NAMED_EXPORTER, UNKNOWN, Flows
from floodwall.records.networks import Networks
from floodwall.records.schema import Array
from floodwall.sources.address_lists import read_networks
from floodwall.sources.exports.health import Health
from floodwall.workspace.params import ExportParams

SCALED_ROWS, LEAST_SCALE, MULTIPLES = 100, 32, 0.95


@dataclass(frozen=True)
class ExporterSettings:
    allowed: Networks = field(default_factory=Networks)
    rates: list[tuple[Networks, float]] = field(default_factory=list)  # the narrowest last

    @classmethod
    def of(cls, params: ExportParams, folder: Path) -> ExporterSettings:
        rates = {ipaddress.ip_network(text): rate for text, rate in params.sampling_rates.items()}
        narrowing = sorted(rates, key=lambda network: network.prefixlen)
        allowed = read_networks(params.exporters, folder, "params.yaml: exports.exporters")
        return cls(allowed, [(Networks([network]), rates[network]) for network in narrowing])

    def with_rates(self, flows: Flows) -> Flows:
        for network, rate in self.rates:
            is_its = network.contain(flows.exporter_hi, flows.exporter_lo)
            if not network.networks[0].prefixlen:  # everyone, and so also a source that names no exporter
                is_its |= (flows.exporter_hi | flows.exporter_lo == 0) & (flows.size[:, FORWARD] != UNKNOWN)
            flows = replace(flows, sampling=np.where(is_its, np.float32(rate), flows.sampling))
        return flows

    def believes(self, flows: Flows) -> Array:
        """Also the flows of a source that gives no exporter's address."""
        if not self.allowed:
            return np.ones(len(flows), bool)
        return self.allowed.contain(flows.exporter_hi, flows.exporter_lo) | ~has_exporter_address(flows)


def has_exporter_address(flows: Flows) -> Array:
    return (flows.exporter_hi != NAMED_EXPORTER) & (flows.exporter_hi | flows.exporter_lo != 0)


def unstated_rates(flows: Flows, dialect: str, health: Health | None) -> int:
    """How many flows lack a sampling rate, of a source that should have passed it on."""
    return int((flows.sampling == 0).sum()) if health or dialect == "goflow2" else 0


@dataclass
class AppliedScales:
    """nfdump multiplies sampled counts and keeps no rate. That shows, since a router's are then all multiples of it."""

    found: dict[int, int] = field(default_factory=dict)  # by exporter

    def undone(self, flows: Flows) -> Flows:
        """As they were before scaling, with their rate."""
        keys, packets, scale = (
            flows.exporter_hi ^ flows.exporter_lo,
            flows.packets[:, FORWARD],
            np.ones(len(flows), int),
        )
        for key, rows in zip(*np.unique(keys, return_counts=True), strict=True):
            if rows >= SCALED_ROWS:
                least = int(np.quantile(counts := packets[keys == key], 1 - MULTIPLES, method="higher"))
                if least >= LEAST_SCALE and (counts % least == 0).mean() >= MULTIPLES:
                    self.found[int(key)] = least
        for key, rate in self.found.items():
            scale[(keys == key) & (packets % rate == 0)] = rate
        sampling = np.where(scale > 1, scale, flows.sampling).astype(np.float32)
        return replace(
            flows, packets=flows.packets // scale[:, None], size=flows.size // scale[:, None], sampling=sampling
        )
