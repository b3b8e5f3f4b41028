"""The operator's lists of addresses."""

from dataclasses import dataclass

from floodwall.records.networks import Networks
from floodwall.sources.address_lists import read_networks
from floodwall.workspace.folder import Workspace


@dataclass(frozen=True)
class Lists:
    own: Networks  # if any are given, only these are watched
    never_drop: Networks
    known_bad: Networks

    @classmethod
    def of(cls, workspace: Workspace) -> "Lists":
        def read(name: str) -> Networks:
            return read_networks(getattr(workspace.params.detect, name), workspace.root, f"params.yaml: detect.{name}")

        return cls(read("own_networks"), read("never_drop"), read("known_bad"))


NO_LISTS = Lists(Networks(), Networks(), Networks())
