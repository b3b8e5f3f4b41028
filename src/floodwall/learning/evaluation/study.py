"""The deployment study of one bundle, on simulated or on recorded traffic."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from floodwall.detection.windows import GRACE, TICK
from floodwall.learning.evaluation.deployment import ThreePhases, simulated_traffic, three_phases
from floodwall.learning.evaluation.network import NetworkEffect, network_effect
from floodwall.records.addresses import address_bits, address_text
from floodwall.records.schema import Array
from floodwall.runtime.bundle import Bundle
from floodwall.sources.folders import find_files
from floodwall.sources.magic import holds_packets
from floodwall.sources.packets.metering import Packets
from floodwall.support.errors import InputError, TooLargeError
from floodwall.workspace.folder import Workspace

MAX_PACKETS = 5_000_000  # of the flood, and of the ordinary captures together; the study holds them in memory


@dataclass(frozen=True)
class Study(ThreePhases):
    model: str
    flood: str | None  # a recording's name
    network: NetworkEffect


def _packets(path: Path, most: int = MAX_PACKETS) -> Array:
    packets, chunks = Packets([path]), []
    for chunk in packets:
        if packets.count > most:
            raise TooLargeError(f"With {path}, the study is over {MAX_PACKETS:,} packets. Give shorter captures.")
        chunks.append(chunk)
    packets.say_what_was_left_out()
    packets.require_undamaged()
    return np.concatenate(chunks)


def _recorded(flood: Path, ordinary: Path, victim: str | None) -> tuple[list[Array], Array, tuple[int, int]]:
    parts: list[Array] = []
    for file in find_files(ordinary)[0]:
        if holds_packets(file.path):
            parts.append(_packets(file.path, MAX_PACKETS - sum(map(len, parts))))
    if not parts:
        raise InputError(f"{ordinary} holds no capture. Give pcap or pcapng files of ordinary traffic.")
    packets = _packets(flood)
    if not victim:
        hosts, counts = np.unique(np.column_stack([packets["dst_hi"], packets["dst_lo"]]), axis=0, return_counts=True)
        victim = address_text(*hosts[counts.argmax()])
    try:
        return parts, packets, address_bits(victim)
    except ValueError:
        raise InputError(f'--victim is "{victim}", which is not an IP address.') from None


def run_study(
    workspace: Workspace, bundle: Bundle, recorded: tuple[Path, Path] | None = None, victim: str | None = None
) -> Study:
    """`recorded` is a flood's capture, and a file or folder of ordinary ones."""
    params = workspace.params
    if recorded:
        ordinary, flood, address = _recorded(*recorded, victim)
        phases = three_phases(bundle, ordinary, flood, params.detect.hold_seconds, address)
    else:
        phases = three_phases(bundle, *simulated_traffic(params.seed), params.detect.hold_seconds)
    delay = phases.alarm_delay or (TICK + GRACE) / 1e6
    network = network_effect(bundle.manifest.operating_curve, delay, params.network, params.seed)
    return Study(**vars(phases), model=bundle.version, flood=recorded[0].name if recorded else None, network=network)
