"""What the operator should hear of, though it is no flood on their network."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from floodwall.detection.events import Event, event_id, top_senders
from floodwall.detection.evidence import Evidence
from floodwall.detection.rows import HOST
from floodwall.detection.rule import CONNECTIONS, LOUD, REQUESTS, SLOW
from floodwall.detection.sightings import rates_of, smallest_prefix
from floodwall.detection.tables import address_keys, grouped
from floodwall.detection.windows import TICK, Window
from floodwall.records.addresses import Target, is_v4
from floodwall.records.flows import BACKWARD, FORWARD
from floodwall.records.schema import Array
from floodwall.records.vectors import ICMP_ERROR, QUIC, Kind, Vector
from floodwall.support.compiling import compiled

QUIET = 60_000_000  # microseconds without it, before the same notice is given again
SWEPT_HOSTS = 20  # in a window
_COULD_ASK = np.isin(list(Kind), (Kind.HALF_OPEN, Kind.REQUEST, Kind.UDP, Kind.ICMP))

SCAN, SWEEP, DOWN, MERELY_LOUD, OUTBOUND, FULL_LINK, OVERLOAD = MESSAGES = {
    "port scan": "A few senders are trying this host's ports, each once.",
    "sweep": "One sender is trying the same port on many hosts.",
    "service down": "This host has stopped serving, and its usual clients are retrying.",
    "loud traffic": "This is far more than is known to be usual here, but it does not have the shape of a flood.",
    "outbound flood": "A flood on this address is leaving your own network.",
    "full link": "This network's link is nearly full.",
    "overload": "Traffic is too fast to judge whole. The start of each half second is judged, for all hosts alike.",
}


@dataclass(frozen=True)
class Notice:
    what: str
    target: Target
    members: Array  # places among the window's flows


def is_loud(evidence: Evidence) -> Array:
    """Crowds, downloads and multicast feeds are loud by nature, and are not meant."""
    row = evidence.features
    is_download = (row.kind == Kind.STREAM) | (row.port == QUIC) | (row.kind < Kind.REPLY)
    datagrams = ~is_download & (row.packets >= 2 * LOUD) & (row.answered < 0.25) & ~row.is_multicast
    bots = (row.suspects >= 0.5) & ((row.insistent_new >= CONNECTIONS) | (row.insistent_requests >= 5 * REQUESTS))
    datagrams &= row.sustained >= 0.15 * row.packets  # for two windows, since the first of a flood may show only a part
    return (datagrams | bots) & evidence.reading.is_unusual & (row.level == HOST)


def is_down(evidence: Evidence) -> Array:
    row = evidence.features
    has_stopped = evidence.reading.is_retrying & ((row.productive_change < 0.5) | (row.kind == Kind.REQUEST))
    # With no history, only the retries tell.
    is_retried = (row.kind == Kind.HALF_OPEN) & (row.retried >= 0.2) & (row.new > row.productive)
    return (row.level == HOST) & (has_stopped | (is_retried & (row.sustained >= SLOW / 2)))


def about_rows(evidence: Evidence, chosen: Array) -> Iterator[Notice]:
    row = evidence.features
    is_scan = evidence.reading.is_probe & (row.level == HOST) & (row.ports >= 10) & (row.kind != Kind.ESTABLISHED)
    is_scan &= (row.answered < 0.25) | ~row.is_sampled
    for what, applies in ((SCAN, is_scan), (DOWN, is_down(evidence)), (MERELY_LOUD, is_loud(evidence))):
        for at in np.flatnonzero(applies & chosen).tolist():
            # A server's last words to one client also go to many ports.
            if what != SCAN or np.median(evidence.window.flows.src_port[evidence.members(at)]) >= 1024:
                yield Notice(what, evidence.target(at), evidence.members(at))
        chosen = chosen & ~applies


def covering(window: Window, members: Array) -> Target:
    """The smallest prefix that has nearly all these flows, or those in the family of the first."""
    hi, lo = window.flows.dst_hi[members], window.flows.dst_lo[members]
    alike = (family := is_v4(hi, lo)) == family[0]
    everywhere = Target(int(hi[0]), int(lo[0])).widened(32 if family[0] else 128)
    return smallest_prefix(everywhere, hi[alike], lo[alike], window.packets[members][alike])


@compiled(nogil=True)
def _probes(flows: Any, activity: Any) -> tuple[Array, int]:
    """Which flows are such, and a bound on how many any one sender has."""
    is_probe, by_hash = np.zeros(len(flows), np.bool_), np.zeros(len(flows) // 2 + 1, np.int32)
    for at in range(len(flows)):
        flow, active = flows[at], activity[at]
        is_unanswered = flow.packets[BACKWARD] == 0 and flow.sampling <= 1
        if active.code != ICMP_ERROR and _COULD_ASK[active.code >> 16] and active.new and not active.is_echo_reply:
            is_probe[at] = flow.packets[FORWARD] <= 2 and (active.code >> 16 == Kind.HALF_OPEN or is_unanswered)
            by_hash[address_keys(flow.src_hi, flow.src_lo) % np.uint64(len(by_hash))] += is_probe[at]
    return is_probe, int(by_hash.max())


def sweeps(window: Window) -> Iterator[Notice]:
    flows, (is_probe, most) = window.flows, _probes(window.rows, window.activity)
    if most < SWEPT_HOSTS:
        return
    senders = grouped(address_keys(*flows.sources))
    probes = senders.sum(is_probe)
    for sender in np.flatnonzero((probes >= SWEPT_HOSTS) & (probes >= 0.8 * senders.sum(window.activity["new"])))[
        :SWEPT_HOSTS
    ]:
        members = np.flatnonzero((senders.which == sender) & is_probe)
        hosts = len(grouped(address_keys(flows.dst_hi[members], flows.dst_lo[members])).first)
        if hosts >= SWEPT_HOSTS and 4 * len(np.unique(flows.dst_port[members])) <= hosts:
            yield Notice(SWEEP, covering(window, members), members)


class Notices:
    """Tells of each thing once, for as long as it goes on."""

    def __init__(self) -> None:
        self._last_seen: dict[tuple[object, ...], int] = {}

    def tell(self, notice: Notice, window: Window) -> Iterator[Event]:
        flows, members, now = window.flows, notice.members, window.start
        # A sweep moves on from prefix to prefix, and overload is about none in particular.
        about = {SWEEP: (flows.src_hi[members[0]], flows.src_lo[members[0]]), OVERLOAD: ()}
        key = (notice.what, *about.get(notice.what, notice.target))
        last_seen, self._last_seen[key] = self._last_seen.pop(key, None), now
        while abs(now - self._last_seen[oldest := next(iter(self._last_seen))]) > QUIET:
            del self._last_seen[oldest]
        if last_seen is not None and abs(now - last_seen) <= QUIET:
            return
        rates = rates_of(window, members, len(members), since_it_began=notice.what in (SCAN, SWEEP))
        senders = top_senders(
            Vector(Kind.ESTABLISHED if notice.what == DOWN else Kind.UDP), flows.take(members), window.packets[members]
        )
        yield Event(
            event="notice",
            id=event_id(notice.what, str(notice.target), now),
            victim=str(notice.target),
            time=window.judged / 1e6,
            vector=notice.what,
            vectors=[notice.what],
            onset=now / 1e6,
            last_seen=min(now + TICK, window.judged) / 1e6,
            score=0,
            flows_per_second=round(rates.flows),
            packets_per_second=round(rates.packets),
            bits_per_second=round(rates.bits),
            spoofed=senders is None,
            top_sources=senders or [],
            filter="",
            evidence={},
            message=MESSAGES[notice.what],
        )
