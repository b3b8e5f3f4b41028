"""What the settings say is to be done about an incident, as commands that place something and commands that lift it."""

import ipaddress
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from floodwall.mitigation import flowspec, nftables
from floodwall.mitigation.rules import Rule
from floodwall.records.addresses import Target
from floodwall.records.networks import Network
from floodwall.support.errors import InputError
from floodwall.workspace.params import ActionParams, DetectParams

Action = Literal["hook", "prefix hook", "flowspec", "blackhole", "nftables"]


class Command(msgspec.Struct, frozen=True):
    arguments: list[str]
    stdin: str = ""


class Order(msgspec.Struct, frozen=True):
    action: Action
    subject: str  # such as an address or a route. Incidents that ask for the same one share it
    program: list[str]
    place: Command
    lift: Command
    is_trial: bool
    effect: str = ""  # when this changes, it is placed again
    group: str = ""  # that are placed together or not at all

    @property
    def key(self) -> str:
        return f"{'dry run of ' * self.is_trial}{self.action} {self.subject}"

    @property
    def can_repeat(self) -> bool:
        """Whether placing it again does no harm. A hook may send a message each time."""
        return self.action not in ("hook", "prefix hook")


class Flooded(NamedTuple):
    """An incident, as far as actions need it."""

    victim: Target
    rules: Sequence[Rule]
    packets_per_second: int
    mbps: float
    details: str  # for a hook's standard input


@dataclass(frozen=True)
class Actions:
    programs: dict[Action, list[str]]  # of those that are on
    params: ActionParams
    own: Sequence[Network]

    @classmethod
    def of(
        cls, detect: DetectParams, params: ActionParams, own: Sequence[Network], hooks_only: bool = False
    ) -> Actions:
        programs: dict[Action, list[str]] = {"hook": detect.hook, "prefix hook": detect.prefix_hook}
        if not hooks_only:
            programs["flowspec"], programs["nftables"] = params.gobgp * params.flowspec, params.nft * params.nftables
            programs["blackhole"] = params.gobgp * (params.blackhole_mbps is not None)
        return cls({action: program for action, program in programs.items() if program}, params, own)

    def require_programs(self, folder: Path) -> None:
        """Now, and not in the middle of an attack."""
        settings = {"hook": "detect.hook", "prefix hook": "detect.prefix_hook", "nftables": "actions.nft"}
        for action, (program, *_) in self.programs.items() if not self.params.dry_run else ():
            if not shutil.which(folder / program if os.sep in program else program):
                setting = settings.get(action, "actions.gobgp")
                raise InputError(f"params.yaml: {setting} is {program}, which is missing or not executable.")

    def allow(self, order: Order) -> bool:
        """One that was made under earlier settings may be of an action that is now off."""
        return order.action in self.programs and order.is_trial == self.params.dry_run

    def own_parts(self, victim: Target) -> list[Target]:
        """A prefix may be wider than the operator's networks."""
        whole = ipaddress.ip_network(str(victim))
        near = [one for one in self.own if one.version == whole.version and one.overlaps(whole)]
        parts = [max(one, whole, key=lambda network: network.prefixlen) for one in near]
        return list(map(Target.of, ipaddress.collapse_addresses(parts)))  # type: ignore[type-var]

    def _order(
        self, action: Action, subject: str, place: Command, lift: Command, effect: str = "", group: str = ""
    ) -> Iterator[Order]:
        if program := self.programs.get(action):
            yield Order(
                action, subject, program, place, lift, self.params.dry_run, effect, f"{action} {group or subject}"
            )

    def _for_target(self, target: Target, flooded: Flooded, is_a_host: bool) -> Iterator[Order]:
        arguments = [str(target), "incoming", str(flooded.packets_per_second)]  # as FastNetMon gives them
        ban, unban = (Command([*arguments, word], flooded.details + "\n") for word in ("ban", "unban"))
        yield from self._order("hook" if is_a_host else "prefix hook", str(target), ban, unban)
        # To blackhole a whole prefix would finish the attacker's work.
        if is_a_host and flooded.mbps >= (self.params.blackhole_mbps or 0):
            network = ipaddress.ip_network(str(target))
            route, hop = ["-a", f"ipv{network.version}", str(network)], self.params.next_hop(network.version)
            more = ["nexthop", hop, "community", ",".join(self.params.communities)]
            place, lift = Command(["global", "rib", "add", *route, *more]), Command(["global", "rib", "del", *route])
            yield from self._order("blackhole", str(network), place, lift)

    def _for_rule(self, rule: Rule) -> Iterator[Order]:
        routes = flowspec.routes_of(rule) if "flowspec" in self.programs else []
        for route in routes:
            yield from self._order(
                "flowspec", route.match, Command(route.adding), Command(route.deleting), route.then, routes[-1].match
            )
        if "nftables" in self.programs:
            place, lift = (Command(["-f", "-"], f"{script(rule)}\n") for script in (nftables.placing, nftables.lifting))
            yield from self._order("nftables", nftables.chain_of(rule), place, lift)

    def orders(self, flooded: Flooded) -> list[Order]:
        """Only within the operator's own networks."""
        found: list[Order] = []
        for part in self.own_parts(flooded.victim):
            found += self._for_target(part, flooded, is_a_host=not flooded.victim.is_prefix)
            found += (order for rule in flooded.rules for order in self._for_rule(replace(rule, target=part)))
        return found
