"""What the rule and the model see of a row. Each field has one value a row, and rates are a second."""

from dataclasses import dataclass, fields

import numpy as np

from floodwall.records.schema import Array, Columns


@dataclass(frozen=True)
class Shape:
    """From the row's flows in this window. Counts of senders, sizes, ports and hosts are effective numbers."""

    samples: Array  # packets really seen
    senders: Array
    sizes: Array
    source_ports: Array
    ports: Array
    hosts: Array
    probing: Array  # distinct destinations, by address and port, for each flow
    answered: Array  # the share of its packets that the target answers, or that answer the target
    returned: Array  # bytes back for each byte in
    # Shares of its flows.
    refused: Array  # with a reset
    lone: Array  # of one or two packets
    retried: Array  # a SYN, and then the same SYN again
    completed: Array  # the handshake
    odd_flags: Array  # a reset, or no ACK
    reactions: Array  # ICMP errors and echo replies
    same_ports: Array  # at both ends
    misdirected: Array  # to a port on which only TCP is served
    web: Array
    unserved: Array  # web connections that have got no data back
    known_bad: Array


@dataclass(frozen=True)
class Features(Shape):
    kind: Array
    port: Array  # DNS, NTP or QUIC, if the vector has one of those
    level: Array
    is_multicast: Array
    # How it is seen.
    is_sampled: Array
    is_exported: Array
    is_two_way: Array  # the input shows both directions of nearly every connection
    history: Array  # seconds, up to SETTLED
    # How much there is.
    packets: Array  # under sampling, a bound that the true rate is very likely to reach
    burst: Array  # the rate since it began, if that was within the window
    sustained: Array
    size: Array
    flows: Array
    new: Array
    share: Array  # of the target's packets
    # Beside its baseline: the peak for `over`, and the mean for `change`.
    over_packets: Array
    over_bytes: Array
    size_change: Array
    senders_change: Array
    usually_answered: Array
    # Of the whole target.
    target_packets: Array  # sustained, like the bits
    target_bits: Array
    added: Array  # its packets beyond the mean, for each of the row's
    attempts: Array
    attempts_change: Array
    productive: Array
    productive_change: Array
    usually_productive: Array  # the share of its attempts
    starving: Array  # seconds for which many of its web connections have waited for data
    # Of real connections.
    suspects: Array  # the share of its flows that come from insistent or hoarding senders
    insistent_new: Array
    insistent_requests: Array
    over_new: Array  # those two, beside the peaks of all senders
    over_requests: Array
    usually_insistent: Array
    hoarded: Array
    over_hoarded: Array

    def columns(self) -> Columns:
        return {name: values.astype(np.float32) for name, values in vars(self).items()}

    @classmethod
    def from_columns(cls, columns: Columns) -> Features:
        return cls(**{name: columns[name] > 0 if name.startswith("is_") else columns[name] for name in FEATURES})


FEATURES = tuple(field.name for field in fields(Features))
