"""The operator's word on exporters: which to believe, and how they sample."""

import ipaddress
from dataclasses import dataclass, field, replace

import numpy as np

from floodwall.records.flows import NAMED_EXPORTER, Flows
from floodwall.records.networks import Networks
from floodwall.records.schema import Array
from floodwall.sources.address_lists import read_networks
from floodwall.workspace.folder import Workspace


@dataclass(frozen=True)
class ExporterSettings:
    allowed: Networks = field(default_factory=Networks)
    rates: list[tuple[Networks, float]] = field(default_factory=list)  # the narrowest last

    @classmethod
    def of(cls, workspace: Workspace) -> "ExporterSettings":
        params = workspace.params.exports
        rates = {ipaddress.ip_network(text): rate for text, rate in params.sampling_rates.items()}
        narrowing = sorted(rates, key=lambda network: network.prefixlen)
        allowed = read_networks(params.exporters, workspace.root, "params.yaml: exports.exporters")
        return cls(allowed, [(Networks([network]), rates[network]) for network in narrowing])

    def with_rates(self, flows: Flows) -> Flows:
        for network, rate in self.rates:
            is_its = network.contain(flows.exporter_hi, flows.exporter_lo)
            flows = replace(flows, sampling=np.where(is_its, np.float32(rate), flows.sampling))
        return flows

    def believes(self, flows: Flows) -> Array:
        """Also the flows of a source that gives no exporter's address."""
        hi, lo = flows.exporter_hi, flows.exporter_lo
        is_anonymous = (hi == NAMED_EXPORTER) | (hi | lo == 0)
        return self.allowed.contain(hi, lo) | is_anonymous if self.allowed else np.ones(len(flows), bool)
