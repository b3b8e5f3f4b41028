"""The walkthrough's input: a simulated router's exports, as files. Nothing is sent anywhere."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from floodwall.detection.exporting import as_exported
from floodwall.records.flows import FLOW
from floodwall.records.schema import Array
from floodwall.simulation import legitimate
from floodwall.simulation.attacks import Attack, launch
from floodwall.simulation.conversations import EPOCH
from floodwall.simulation.ipfix import as_capture
from floodwall.simulation.scenarios import between
from floodwall.simulation.scene import Scene
from floodwall.sources.packets.packet import in_time_order
from floodwall.support.errors import InputError
from floodwall.support.files import write_bytes

ORDINARY, ATTACK = "ordinary.pcap", "attack.pcap"
ORDINARY_SECONDS, ATTACK_SECONDS = 300, 120
CONVERSATIONS = 40  # that begin each second
ACTIVE_TIMEOUT = 5_000_000  # microseconds
FLOOD = Attack("DNS reflection", 9000, senders=2000, size=1000, vary=400, many_ports=True, seconds=15)
ONSET = 70  # seconds, so that a rule has a minute of usual traffic to be tried on


def _packets(seed: int, seconds: float, flood: Attack | None) -> Array:
    scene = Scene(np.random.default_rng(seed), seconds)
    for script, share in legitimate.MIX.items():
        scene.visit(script, CONVERSATIONS * share, -2)
    scene.visit(legitimate.lookup, 5, outward=True)  # so that a rule has real DNS answers to spare
    if flood:
        launch(scene, flood, ONSET)
    return in_time_order(between([*scene.ordinary, *scene.attack], 0, seconds))


def _exported(packets: Array, start: datetime) -> Array:
    packets["time"] += (round(start.timestamp()) - EPOCH) * 10**6
    cuts = np.flatnonzero(np.diff(packets["time"] // ACTIVE_TIMEOUT)) + 1
    return np.concatenate([as_exported(part) for part in np.split(packets, cuts)], dtype=FLOW)


def write_examples(folder: Path) -> Iterator[tuple[Path, int]]:
    """Yield each file with its number of flows. They are dated yesterday, since the history forgets old incidents."""
    for path in (folder / ORDINARY, folder / ATTACK):
        if path.exists():
            raise InputError(f"{path} exists already. Delete it, or name another folder.")
    morning = datetime.now(UTC).replace(hour=9, minute=0, second=0, microsecond=0) - timedelta(days=1)
    plans = {
        ORDINARY: (_packets(0, ORDINARY_SECONDS, None), morning),
        ATTACK: (_packets(1, ATTACK_SECONDS, FLOOD), morning + timedelta(seconds=ORDINARY_SECONDS)),
    }
    for name, (packets, start) in plans.items():
        flows = _exported(packets, start)
        write_bytes(folder / name, as_capture(flows))
        yield folder / name, len(flows)
