"""The one type of flow that every source gives, and that detection and mitigation read."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import polars as pl

from floodwall.records.addresses import address_texts
from floodwall.records.schema import Array

FORWARD, BACKWARD = 0, 1
UNKNOWN = -1  # in a field that the flow's source does not have. Nothing fills it with a guess


class Handshake(IntEnum):
    """How a flow began."""

    COMPLETE = 0  # or not TCP
    HALF_OPEN = 1
    UNSOLICITED = 2  # a lone SYN-ACK
    MIDSTREAM = 3  # with no SYN
    SCRAP = 4  # the rest of a closed connection


@dataclass(frozen=True)
class Flows:
    """Each field has one row a flow."""

    src_hi: Array
    src_lo: Array
    dst_hi: Array
    dst_lo: Array
    src_port: Array
    dst_port: Array
    protocol: Array
    start: Array  # microseconds since the epoch
    end: Array
    packets: Array  # [flows, 2]: FORWARD and BACKWARD
    payload: Array  # [flows, 2]: bytes after the TCP or UDP header
    longest_payload: Array  # [flows, 2]
    sequel: Array  # it follows another flow between the same ends
    # These may be UNKNOWN.
    handshake: Array
    window: Array  # of the first TCP packet
    icmp_type: Array

    def __len__(self) -> int:
        return len(self.start)

    def take(self, rows: Array) -> "Flows":
        return Flows(**{name: values[rows] for name, values in vars(self).items()})

    @property
    def sources(self) -> tuple[Array, Array]:
        return self.src_hi, self.src_lo

    @property
    def destinations(self) -> tuple[Array, Array]:
        return self.dst_hi, self.dst_lo

    def context(self) -> pl.DataFrame:
        """The columns that say which flow a record or a verdict is about."""
        return pl.DataFrame(
            {
                "src_ip": address_texts(*self.sources),
                "src_port": self.src_port.astype(np.int32),
                "dst_ip": address_texts(*self.destinations),
                "dst_port": self.dst_port.astype(np.int32),
                "protocol": self.protocol.astype(np.int32),
                "time": pl.Series(self.start.copy()).cast(pl.Datetime("us", "UTC")),
            }
        )
