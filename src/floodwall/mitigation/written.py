"""A rule as the operator gets it: in each tool's language, with its cost."""

from typing import Literal

import msgspec

from floodwall.mitigation import flowspec, nftables
from floodwall.mitigation.rules import Rule
from floodwall.mitigation.tcpdump import as_filter
from floodwall.sources.packets.packet import Link

MIRRORED = "It cannot match inside the tunnel that mirrors this traffic, so use it where the traffic itself flows."


class WrittenRule(msgspec.Struct, frozen=True):
    vector: str
    action: Literal["drop", "limit"]
    packets_per_second: int | None  # that a limit lets through
    flood_share: float
    usual_share: float | None
    note: str
    tcpdump: str
    nftables: str
    flowspec: list[str]  # commands for a shell

    @classmethod
    def of(cls, vector: str, rule: Rule, link: Link) -> WrittenRule:
        return cls(
            vector=vector,
            action="limit" if rule.limit else "drop",
            packets_per_second=rule.limit.packets if rule.limit else None,
            flood_share=round(rule.flood_share, 4),
            usual_share=None if rule.usual_share is None else round(rule.usual_share, 4),
            note=" ".join(filter(None, (rule.note, flowspec.caveat(rule), MIRRORED * link.is_mirrored))),
            tcpdump=as_filter([rule], link.tags),
            nftables=nftables.placing(rule),
            flowspec=list(map(str, flowspec.routes_of(rule))),
        )

    def __str__(self) -> str:
        what = f"Limit to {self.packets_per_second:,} packets a second" if self.action == "limit" else "Drop"
        usual = "an unknown share" if self.usual_share is None else f"{self.usual_share:.1%}"
        return f"{what}. It matches {self.flood_share:.0%} of the {self.vector} and {usual} of usual traffic."
