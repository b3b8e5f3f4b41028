"""What is counted of each flow in a window. Summed over a target's flows, these are its rates."""

from enum import IntEnum

import numpy as np

from floodwall.detection.habits import Conduct, Habits
from floodwall.detection.tables import grouped
from floodwall.detection.windows import Window
from floodwall.records.flows import BACKWARD, FIN, FORWARD, UNKNOWN, Handshake
from floodwall.records.schema import TCP, Array
from floodwall.records.vectors import Kind, has_payload, is_answered, kinds_of, port_set

WEB = port_set(80, 443, 3000, 3128, 5000, 8000, 8008, 8080, 8081, 8443, 8888)
OPENING_SEGMENTS = 4  # TLS's handshake, and a first request


class Measure(IntEnum):
    """Baselines are stored by these numbers."""

    PACKETS = 0
    BYTES = 1
    SAMPLES = 2  # packets really seen
    ANSWERED = 3  # packets of flows that get replies
    SENDERS = 4
    NEW = 5  # flows
    ATTEMPTS = 6  # to connect
    PRODUCTIVE = 7  # new connections that carry data
    SERVED = 8  # web connections that got their first data back
    REQUESTS = 9  # on web connections, past their opening
    INSISTENT_NEW = 10  # connections from senders that keep coming back
    INSISTENT_REQUESTS = 11
    HOARDED = 12  # web connections held open by senders that hold many
    # These have no baseline.
    FLOWS = 13
    STARVED = 14  # the change in web connections that are open and have got no data
    SUSPECTS = 15  # flows of insistent or hoarding senders, and starved ones
    MOMENTS = 16  # the packets' times


REMEMBERED = Measure.FLOWS  # how many have a baseline


def _sampled_connections(window: Window, is_tcp: Array) -> Array:
    """A sample seldom has a handshake and its data. Segments with data or a FIN stand in for whole connections."""
    flags = window.flows.flags[:, FORWARD]
    return is_tcp & (has_payload(window.flows)[:, FORWARD] | ((flags != UNKNOWN) & (flags & FIN > 0)))


def _count_connections(window: Window, at: Array, pairs: Array, habits: Habits, out: Array) -> None:
    """Of the flows `at`, whose handshakes were completed."""
    flows, new, ended = window.flows, window.new[at], window.ended[at]
    is_web, is_unserved = WEB[flows.dst_port[at]], ~has_payload(flows)[at, BACKWARD]
    requests, senders = np.maximum(window.requests[at] - OPENING_SEGMENTS * new, 0) * is_web, grouped(pairs[at])
    opened, closed, sender = new & is_web, ended & is_web, senders.which
    conduct = Conduct(senders.sum(new), senders.sum(requests), senders.sum(opened) - senders.sum(closed))
    is_insistent, hoarded = habits.note(pairs[at[senders.first]], conduct)
    out[Measure.SERVED, at] = served = window.served[at] & is_web
    out[Measure.REQUESTS, at] = requests
    out[Measure.INSISTENT_NEW, at] = new * is_insistent[sender]
    out[Measure.INSISTENT_REQUESTS, at] = requests * is_insistent[sender]
    out[Measure.HOARDED, at[senders.first]] = hoarded
    out[Measure.STARVED, at] = opened.astype(int) - served - (closed & is_unserved)
    out[Measure.SUSPECTS, at] = (is_insistent | (hoarded > 0))[sender]


def measures_of(window: Window, codes: Array, pairs: Array, habits: Habits) -> Array:
    """[measures, flows]. `pairs` has a key for each flow's source and destination."""
    flows, kinds, out = window.flows, kinds_of(codes), np.zeros((len(Measure), len(codes)))
    is_tcp, is_complete = flows.protocol == TCP, flows.handshake == Handshake.COMPLETE
    is_complete |= (flows.handshake == UNKNOWN) & (kinds == Kind.ESTABLISHED) & ~flows.sequel
    is_complete &= is_tcp
    out[Measure.PACKETS], out[Measure.BYTES] = window.packets, window.size
    out[Measure.SAMPLES], out[Measure.MOMENTS] = window.packets / window.sampling, window.packets * window.moment
    out[Measure.ANSWERED] = window.packets * is_answered(flows)
    out[Measure.FLOWS] = window.packets > 0
    is_productive = is_complete & (kinds == Kind.ESTABLISHED)
    if window.is_sampled:
        # A flow of which one packet was sampled stands for all those like it that were missed.
        out[Measure.FLOWS] *= np.where(flows.packets[:, FORWARD] <= 1, window.sampling, 1)
        is_productive = np.where(window.sampling > 1, _sampled_connections(window, is_tcp), is_productive)
    out[Measure.NEW] = new = out[Measure.FLOWS] * window.new
    out[Measure.ATTEMPTS] = new * (is_complete | (kinds == Kind.HALF_OPEN))
    out[Measure.PRODUCTIVE] = new * is_productive
    if len(connections := np.flatnonzero(is_complete & (window.sampling == 1))):
        _count_connections(window, connections, pairs, habits, out)
    return out
