"""The deployment study: before, during and after an attack."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from floodwall.detection.judges import judge_of
from floodwall.detection.watch import Verdicts, Watch
from floodwall.records.addresses import V4
from floodwall.records.hashing import mix
from floodwall.records.schema import Array
from floodwall.runtime.bundle import Bundle
from floodwall.simulation import floods, legitimate
from floodwall.simulation.conversations import EPOCH
from floodwall.simulation.scene import HOST, Scene
from floodwall.sources.packets.packet import in_time_order
from floodwall.support.errors import InputError

PHASES = ("before", "during", "after")
PHASE = 30_000_000  # microseconds
RECOVERY_SHARE = 0.05
MAX_FLOOD_PACKETS = 1_500_000
START = EPOCH * 1_000_000
# Legitimate peers get addresses with this upper half, which tells their records from the attack's.
PEERS = 0xFD00 << 48


@dataclass(frozen=True)
class Phase:
    legitimate: int  # records
    legitimate_dropped: float  # their share
    attack: int
    recall: float | None


@dataclass(frozen=True)
class ThreePhases:
    phases: dict[str, Phase]
    alarm_delay: float | None  # seconds
    by_second: dict[str, list[int]]  # records of each kind


def _peers(packets: Array) -> Array:
    return np.where(packets["dst_lo"] == HOST, packets["src_lo"], packets["dst_lo"])


def simulated_traffic(seed: int) -> tuple[list[Array], Array]:
    """Ordinary packets for all three phases, and ten seconds of SYN flood."""
    ordinary, attack = Scene(np.random.default_rng(seed), 3 * PHASE / 1e6), Scene(np.random.default_rng(seed + 1), 10)
    for script, share in legitimate.MIX.items():
        ordinary.visit(script, 60 * share, 0)
    attack.flood(partial(floods.syn, one_tool=True), 3000, 0)
    flood = in_time_order(*attack.attack)
    return [in_time_order(*ordinary.ordinary)], flood[flood["time"] < START + 10_000_000]


def _readdress(packets: Array, victim: tuple[int, int]) -> Array:
    """The packets to and from `victim`, with the study's host in its place."""
    packets, touched = packets.copy(), np.zeros(len(packets), bool)
    for end in ("src", "dst"):
        is_victim = (packets[f"{end}_hi"] == victim[0]) & (packets[f"{end}_lo"] == victim[1])
        packets[f"{end}_hi"][is_victim], packets[f"{end}_lo"][is_victim] = 0, HOST
        touched |= is_victim
    return packets[touched]


def _as_served(packets: Array, salt: int, offset: int) -> Array:
    """Make the victim the server of every conversation, each with a client of its own."""
    source, destination = (mix(mix(packets[f"{end}_lo"]) ^ packets[f"{end}_port"]) for end in ("src", "dst"))
    _, first, which = np.unique(source + destination, return_index=True, return_inverse=True)
    inbound, served = source == source[first][which], packets.copy()
    client = mix(mix(packets["src_lo"][first] + np.uint64(salt)) ^ packets["dst_lo"][first])[which]
    for end, is_client in (("src", inbound), ("dst", ~inbound)):
        served[f"{end}_hi"], served[f"{end}_lo"] = (
            np.where(is_client, np.uint64(PEERS), 0),
            np.where(is_client, client, HOST),
        )
    # Recordings may span years, so silences shrink to a second, and the rest is cut at the study's end.
    served["time"] = START + offset + np.diff(packets["time"], prepend=packets["time"][0]).clip(0, 1_000_000).cumsum()
    return served[served["time"] < START + 3 * PHASE]


def _repeated(flood: Array, phase: int, share: float) -> Array:
    """The flood over and over for one phase, each time from fresh ports, with `share` of its flows."""
    flood = flood[flood["time"] - flood["time"].min() < PHASE]
    elapsed, inbound = flood["time"] - flood["time"].min(), flood["dst_lo"] == HOST
    period = max(int(elapsed.max()) + 1, PHASE * len(flood) // MAX_FLOOD_PACKETS, 1)
    flow = mix(mix(_peers(flood)) + flood["src_port"] + flood["dst_port"])
    copies = []
    for turn, start in enumerate(range(0, PHASE, period), phase << 20):
        kept = (mix(flow + np.uint64(turn)) < share * 2.0**64) & (elapsed < PHASE - start)
        copy, mine = flood[kept], inbound[kept]
        copy["time"] = START + phase * PHASE + start + elapsed[kept]
        # New sender addresses make each turn's flows new ones.
        moved = mix(_peers(copy) + np.uint64(turn)) & np.uint64(0x7FFFFFFF) | np.uint64(V4)
        for end, is_peer in (("src", mine), ("dst", ~mine)):
            copy[f"{end}_hi"], copy[f"{end}_lo"] = 0, np.where(is_peer, moved, HOST)
        copies.append(copy)
    return np.concatenate(copies)


def three_phases(
    bundle: Bundle, ordinary: Sequence[Array], flood: Array, hold_seconds: float, victim: tuple[int, int] = (0, HOST)
) -> ThreePhases:
    """Lay a flood over ordinary traffic that is readdressed to its victim, and count the records dropped."""
    if not len(flood := _readdress(flood, victim)):
        raise InputError("The flood has no packet to or from its victim. Check --victim.")
    offsets = np.arange(len(ordinary)) * (3 * PHASE * 0.9 / len(ordinary))
    served = [
        _as_served(part, at, int(offset)) for at, (part, offset) in enumerate(zip(ordinary, offsets, strict=True))
    ]
    packets = in_time_order(*served, _repeated(flood, 1, 1), _repeated(flood, 2, RECOVERY_SHARE))

    seconds, alarm = 3 * PHASE // 1_000_000, None
    counts = np.zeros((2, 2, seconds), int)  # by attack, dropped, second
    for found in Watch(judge_of(bundle), hold_seconds).over(packets, verdicts=True):
        if isinstance(found, Verdicts):
            flows = found.flows
            attack = (flows.src_hi != PEERS) & (flows.dst_hi != PEERS)
            second = np.minimum((flows.end - START) // 1_000_000, seconds - 1)
            np.add.at(counts, (attack.astype(int), np.not_equal(found.reasons, None).astype(int), second), 1)  # type: ignore[call-overload]
        elif alarm is None and found.event == "start" and found.time * 1e6 >= START + PHASE:
            alarm = found.time - (START + PHASE) / 1e6

    (forwarded, dropped), (missed, caught) = counts
    series = {
        "legitimate": forwarded + dropped,
        "legitimate_dropped": dropped,
        "attack": missed + caught,
        "attack_forwarded": missed,
    }
    phases = {}
    for name, within in zip(PHASES, np.split(np.arange(seconds), len(PHASES)), strict=True):
        legitimate_records, attack_records = (int(series[kind][within].sum()) for kind in ("legitimate", "attack"))
        recall = int(caught[within].sum()) / attack_records if attack_records else None
        share_dropped = int(dropped[within].sum()) / max(legitimate_records, 1)
        phases[name] = Phase(legitimate_records, share_dropped, attack_records, recall)
    return ThreePhases(phases, alarm, {name: values.tolist() for name, values in series.items()})
