"""The hand-written judge. docs/incidents.md gives its reasons in words.

Each kind of traffic has two tests. Some shapes are a flood with no history at all. Others are one only as a surge,
far above what is usual at that target.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from floodwall.detection.baselines import FIRST_LOOK, SETTLED
from floodwall.detection.features import Features
from floodwall.detection.rows import HOST, WIDE
from floodwall.records.schema import Array
from floodwall.records.vectors import DNS, QUIC, Kind

# Packets a second.
SLOW, BUSY, LOUD, HEAVY, HUGE = 100, 400, 1000, 3500, 20_000
PREFIX_FLOORS = np.array([0, 900, 3000])  # by level
LONGEST_SCAN = 4000  # sustained; a faster one does what a flood does
# Times the usual peak.
SURGE, CROWD_SURGE = 3, 10
# Senders.
FEW, SEVERAL, MANY, MASS = 3.5, 7, 16, 40
TINY, LARGE = 72, 400  # bytes
# Of real connections.
CONNECTIONS, REQUESTS, HOARD, STARVING = 145, 150, 120, 4


@dataclass(frozen=True)
class Reading:
    """What can be said of each row."""

    row: Features

    @cached_property
    def has_history(self) -> Array:
        return self.row.history > FIRST_LOOK

    @cached_property
    def is_settled(self) -> Array:
        return self.row.history >= SETTLED

    @cached_property
    def is_surge(self) -> Array:
        """More of the same may be a crowd, and has to be much more."""
        row = self.row
        is_more_of_the_same = (abs(row.size_change - 1) < 0.25) & (row.senders_change > row.over_packets / 3)
        is_more_of_the_same &= (row.kind >= Kind.REPLY) & (row.answered > row.usually_answered / 2 - 0.01)
        needed = np.where(is_more_of_the_same, CROWD_SURGE, SURGE)
        return self.has_history & (np.maximum(row.over_packets, row.over_bytes) >= needed)

    @cached_property
    def is_unusual(self) -> Array:
        """Until the baseline has settled it excuses nothing, since a flood may have been there from the start."""
        row = self.row
        stands_out = np.where(row.level == HOST, (row.share >= 0.2) | (row.packets >= HEAVY), row.share >= 0.5)
        return self.is_surge | (~self.is_settled & stands_out)

    @cached_property
    def is_unanswered(self) -> Array:
        """Where an answer would have been seen."""
        return self.row.is_two_way & (self.row.answered < 0.1)

    @cached_property
    def is_churning(self) -> Array:
        """Nearly every packet is a flow of its own. In a sample, that is so of any traffic from many senders."""
        return (self.row.lone >= 0.9) & (self.row.new >= BUSY)

    @cached_property
    def is_probe(self) -> Array:
        """A few senders try each port or host once."""
        row = self.row
        is_brief = row.sustained < np.where(row.level == WIDE, 5 * LONGEST_SCAN, LONGEST_SCAN)
        is_gentle = (row.burst < HUGE) | (row.packets < LOUD) | (row.source_ports < FEW) | (row.level > HOST)
        is_bare = (row.lone >= 0.5) & (row.size <= 120) & (row.kind != Kind.SYN_ACK)
        return (
            (row.senders < np.where(row.level == HOST, FEW, MANY))
            & (row.probing >= 0.5)
            & (row.flows >= 40)
            & is_bare
            & is_brief
            & is_gentle
        )

    @cached_property
    def is_retrying(self) -> Array:
        """The usual clients of a service that has stopped answering."""
        row = self.row
        has_stopped = row.productive_change < 0.7
        # In a sample, each retry of a SYN looks like another attempt.
        most = np.where(has_stopped, np.where(row.is_sampled, 8, 4), np.where(row.is_sampled, 2.5, 1.25))
        most = np.where(row.productive_change < 0.2, 8, most)  # applications try again too
        connections = (row.kind == Kind.HALF_OPEN) & (row.usually_productive >= 0.5) & (row.attempts_change <= most)
        questions = (row.kind == Kind.REQUEST) & (row.usually_answered >= 0.5) & self.is_unanswered
        return self.has_history & (connections | (questions & (row.over_packets <= 5)))

    def has_few_sizes(self, most: int) -> Array:
        return (self.row.sizes <= most) & (self.row.samples >= 10)

    def _syn_flood(self) -> Array:
        row = self.row
        is_crowd = self.has_history & (row.productive_change > SURGE)  # which leaves many handshakes unfinished
        outweighs = row.new > row.productive * np.where(is_crowd, 3, np.where(row.is_sampled, 1.2, 0.6))
        are_few_and_fast = row.is_sampled & (row.samples >= 10) & (row.new >= 30 * row.senders) & (row.senders < MASS)
        # A real connection sends at least four packets for its SYN.
        outweighs &= ~row.is_sampled | (row.share >= 0.35) | ((row.new > 4 * row.productive) & (row.samples >= 20))
        outweighs |= self.is_surge & ~row.is_sampled & (row.productive_change < 1.5) & (row.new > row.productive / 4)
        outweighs |= self.is_surge & are_few_and_fast & (row.packets >= BUSY)
        is_slow_flood = (row.sustained >= SLOW) & (row.packets >= SLOW) & (row.retried < 0.2)
        hammers = (row.packets >= BUSY) & (row.packets >= 10 * row.flows)  # the same few flows
        return self.is_unusual & ((outweighs & ((row.packets >= LOUD) | is_slow_flood)) | hammers)

    def _stray_flood(self) -> Array:
        """Sampling, one-way taps, a router's time-outs and a full meter all make ordinary connections look stray."""
        row = self.row
        lacks_openings = (row.packets > 20 * row.attempts) | (~row.is_sampled & (row.new > 4 * row.attempts))
        by_shape = (self.is_churning & ~row.is_sampled) | (row.odd_flags >= 0.8) | (row.refused >= 0.5)
        by_shape |= row.is_two_way & (row.senders >= SEVERAL)
        is_no_download = (row.lone >= 0.8) | ((row.web >= 0.5) & (row.size >= LARGE))
        are_many = np.where(row.is_exported, (row.senders >= MASS) & is_no_download, row.senders >= SEVERAL)
        as_surge = self.is_surge & (row.added >= 0.3) & (row.packets >= LOUD) & (lacks_openings | ~row.is_exported)
        as_surge &= are_many | (row.is_two_way & (row.packets >= HEAVY))
        return (row.packets >= BUSY) & (row.answered < 0.1) & ((self.is_unusual & lacks_openings & by_shape) | as_surge)

    def _reflection(self) -> Array:
        row = self.row
        is_unasked = (row.packets >= BUSY) & (row.answered < 0.4)
        # A resolver's answers are small and of all sizes. A tunnel may use a reflector's port, but has one sender.
        is_amplified = (row.port != DNS) | (row.size >= LARGE) | self.has_few_sizes(20) | self.is_unanswered
        by_shape = is_amplified & ((row.senders >= SEVERAL) | self.is_churning | ((row.sizes < 2) & (row.port > 0)))
        by_shape |= (row.size <= TINY) & (row.port != DNS)
        return is_unasked & ((self.is_unusual & by_shape) | (self.is_surge & (row.senders >= SEVERAL)))

    def _syn_ack_reflection(self) -> Array:
        row = self.row
        return self.is_unusual & (row.packets >= BUSY) & (row.answered < 0.4) & ((row.share >= 0.4) | self.is_surge)

    def _quic_reflection(self) -> Array:
        row = self.row
        by_shape = (self.is_churning & ~row.is_sampled) | ((row.senders >= SEVERAL) & self.is_unanswered)
        as_surge = self.is_surge & (row.senders >= np.where(row.is_sampled, MASS, MANY)) & (row.packets >= LOUD)
        as_surge &= (row.lone >= 0.5) | (row.ports < FEW)  # each download has a port of its own, and goes on
        return (row.packets >= BUSY) & (row.answered < 0.03) & ((self.is_unusual & by_shape) | as_surge)

    def _request_flood(self) -> Array:
        row, is_quic = self.row, self.row.port == QUIC
        # A crowd goes on past its first packets, which are the large ones.
        opens_only = self.is_churning & (row.share >= 0.7) & (~row.is_sampled | (row.size >= 1100))
        by_shape = (row.port > 0) & (self.is_unanswered | (~is_quic & (row.size >= LARGE)))
        by_shape |= self.is_churning & (row.senders < FEW) & (row.answered < 0.8) & (row.port > 0) & ~row.is_sampled
        by_shape |= (row.port == DNS) & (row.senders < MANY) & self.has_few_sizes(2) & self.is_churning
        # Clients send little but acknowledgements and requests.
        pours_in = (row.senders >= SEVERAL) & (row.packets >= 30 * row.senders) & (row.answered < 0.1)
        pours_in &= (row.size >= 900) | ((row.size >= 200) & self.has_few_sizes(2))
        is_no_stream = (row.senders >= SEVERAL) | self.is_churning | ((row.port > 0) & (row.packets >= HEAVY))
        as_surge = self.is_surge & (row.packets >= LOUD) & np.where(is_quic, opens_only | pours_in, is_no_stream)
        return (row.packets >= BUSY) & ((self.is_unusual & by_shape) | as_surge)

    def _udp_flood(self) -> Array:
        row, are_several, is_uniform = self.row, self.row.senders >= SEVERAL, self.has_few_sizes(12)
        is_unwanted = row.answered < 0.25
        is_reflected = are_several & (row.source_ports < 2) & (row.same_ports < 0.5) & (is_uniform | (row.lone >= 0.9))
        is_spoofed = ~row.is_sampled & (row.new >= 2 * LOUD)
        by_churn = self.is_churning & (is_uniform | (row.ports >= MANY) | ~are_several | is_spoofed)
        is_botnet = (row.senders >= MANY) & self.has_few_sizes(2) & (row.size >= LARGE) & (row.packets >= 2 * LOUD)
        by_shape = is_unwanted & (by_churn | is_reflected | is_botnet)
        by_shape |= (row.size <= TINY) & np.where(are_several, self.is_churning, is_unwanted | self.is_churning)
        by_shape |= row.misdirected >= 0.9
        as_surge = self.is_surge & (row.packets >= LOUD) & (are_several | self.is_churning)
        as_surge &= is_unwanted | ~row.is_sampled
        return (row.packets >= BUSY) & ((self.is_unusual & by_shape) | as_surge | self._answered_flood())

    def _answered_flood(self) -> Array:
        """Players and callers send packets of all sizes and get as much back, and a tunnel has one sender."""
        row = self.row
        is_one_sided = self.has_few_sizes(2) | (row.returned < np.where(row.is_sampled, 0.25, 0.4))
        is_new = self.is_surge & (row.over_packets >= CROWD_SURGE)
        return is_new & (row.packets >= HEAVY) & (row.senders >= SEVERAL) & is_one_sided & (row.port != QUIC)

    def _icmp_flood(self) -> Array:
        row = self.row
        is_provoked = (row.reactions >= 0.5) & (row.answered >= 0.4)
        return self.is_unusual & (row.packets >= BUSY) & ~is_provoked

    def _fragment_flood(self) -> Array:
        row = self.row
        return self.is_unusual & (row.packets >= BUSY) & ((row.senders >= SEVERAL) | (row.share >= 0.9))

    def _protocol_flood(self) -> Array:
        row = self.row
        by_shape = self.is_churning & (row.senders >= MANY) & (~row.is_sampled | self.has_few_sizes(12))
        as_surge = self.is_surge & (row.senders >= SEVERAL) & (row.packets >= LOUD)
        return (row.answered < 0.25) & ((self.is_unusual & by_shape) | as_surge)

    def _stream_flood(self) -> Array:
        """One way from a few senders, like a tunnel, a feed or a download. Only its rate, or no answer, tells."""
        row = self.row
        could_be_download = (row.kind == Kind.STREAM) | (row.kind == Kind.STRAY_TCP) | (row.port == QUIC)
        is_huge = row.packets >= np.where(self.is_surge | (row.size < 1000), HUGE, 2 * HUGE)
        by_rate = self.is_unusual & is_huge & ~could_be_download & (row.answered < 0.1) & (row.level == HOST)
        by_rate &= self.is_surge | (row.senders < MASS) | (row.kind == Kind.UDP)
        return (row.kind >= Kind.REPLY) & (by_rate | (self.is_surge & self.is_unanswered & (row.packets >= HEAVY)))

    @cached_property
    def is_slow_attack(self) -> Array:
        row = self.row
        is_hoard = (row.hoarded >= HOARD) & ((row.suspects >= 0.5) | (row.hoarded >= 200 * row.suspects * row.flows))
        was_held = row.hoarded > HOARD / 4 * row.over_hoarded  # a proxy's pool takes minutes to fill
        is_new = self.has_history & (row.over_hoarded >= np.where(was_held, CROWD_SURGE, SURGE))
        is_hoard &= is_new | (~self.is_settled & (row.senders < SEVERAL))
        is_starving = row.is_two_way & (row.starving >= STARVING) & (row.unserved * row.flows >= 4)
        is_starving &= (row.usually_productive < 0.5) | (row.attempts_change > 1.1) | (row.unserved < 0.9)
        return (row.kind <= Kind.HALF_OPEN) & (row.level == HOST) & (is_hoard | is_starving)

    def _connection_flood(self) -> Array:
        row = self.row
        connects = row.insistent_new >= CONNECTIONS
        # One connection with many small messages is a tunnel or a stream.
        asks = (row.insistent_requests >= REQUESTS) & ((row.suspects * row.flows >= 16) | (row.insistent_new >= 1))
        by_shape = ~self.is_settled & (row.senders < MANY) & (row.web >= 0.5) & (connects | asks)
        are_usual_proxies = (row.usually_insistent >= 0.45) & (abs(np.log2(row.senders_change + 0.01)) < 1)
        as_surge = (connects & (row.over_new >= 1.5)) | (asks & (row.over_requests >= SURGE))
        as_surge &= self.has_history & ~are_usual_proxies & ((row.suspects >= 0.3) | (row.senders < MANY))
        return (row.level == HOST) & (by_shape | as_surge)

    @cached_property
    def is_flood(self) -> Array:
        row = self.row
        tests = {
            Kind.ESTABLISHED: self._connection_flood,
            Kind.HALF_OPEN: self._syn_flood,
            Kind.SYN_ACK: self._syn_ack_reflection,
            Kind.STRAY_TCP: self._stray_flood,
            Kind.REPLY: self._reflection,
            Kind.REQUEST: self._request_flood,
            Kind.STREAM: self._quic_reflection,
            Kind.UDP: self._udp_flood,
            Kind.ICMP: self._icmp_flood,
            Kind.FRAGMENT: self._fragment_flood,
            Kind.OTHER: self._protocol_flood,
            Kind.CONVERSATION: self._answered_flood,
        }
        found = self._stream_flood() | self.is_slow_attack
        for kind in set(row.kind.astype(int).tolist()):
            found |= (row.kind == kind) & tests[Kind(kind)]()
        is_feed = row.is_multicast & (row.senders < MANY)
        is_enough = row.packets >= PREFIX_FLOORS[row.level.astype(int)]
        return found & is_enough & ~is_feed & ~self.is_probe & ~self.is_retrying


def by_rule(features: Features) -> Array:
    return Reading(features).is_flood.astype(np.float32)
