"""The one type of flow that every source gives, and that detection and mitigation read."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
import polars as pl

from floodwall.records.addresses import address_texts
from floodwall.records.schema import Array

FORWARD, BACKWARD = 0, 1
FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16
UNKNOWN = -1  # in a field that the flow's source does not have. Nothing fills it with a guess
NAMED_EXPORTER = 1  # the upper half of an exporter that has a name, and no address


class Handshake(IntEnum):
    """How a flow began."""

    COMPLETE = 0  # or not TCP
    HALF_OPEN = 1
    UNSOLICITED = 2  # a lone SYN-ACK
    MIDSTREAM = 3  # with no SYN
    SCRAP = 4  # the rest of a closed connection


# The flow as one row of memory, for decoders and for the disk. Flows says what each field means.
ENDPOINTS = [
    *[(half, "u8") for half in ("src_hi", "src_lo", "dst_hi", "dst_lo")],
    *[("src_port", "u2"), ("dst_port", "u2"), ("protocol", "u1")],
]
_MAY_BE_UNKNOWN: list[Any] = [
    *[("start", "i8"), ("end", "i8"), ("size", "i8", 2), ("payload", "f4", 2), ("longest_payload", "i4", 2)],
    *[("flags", "i2", 2), ("handshake", "i1"), ("window", "i4"), ("icmp_type", "i2")],
]
FIELDS: list[Any] = [
    *ENDPOINTS,
    *_MAY_BE_UNKNOWN,
    *[("packets", "i8", 2), ("sampling", "f4"), ("exporter_hi", "u8"), ("exporter_lo", "u8"), ("public_dst_lo", "u8")],
    *[("sequel", "?"), ("is_total", "?"), ("is_recount", "?")],
]


FLOW = np.dtype([*FIELDS, ("number", "i8")], align=True)  # with its place in the input, where that matters


def blank_rows(count: int, layout: np.dtype[np.void] = FLOW) -> Array:
    row = np.zeros(1, layout)
    for name, *_ in _MAY_BE_UNKNOWN:
        row[name] = UNKNOWN
    return np.repeat(row.view(f"V{row.itemsize}"), count).view(row.dtype)  # far quicker than field by field


_BLANK = blank_rows(1)


def _taken(values: Array, rows: Array) -> Array:
    """`take` is several times quicker than an index, but first copies an array that is a field of another."""
    if values.flags.c_contiguous:
        return values.take(rows, axis=0)
    return values[rows] if values.ndim == 1 else np.column_stack([column[rows] for column in values.T])


@dataclass(frozen=True)
class Flows:
    """Each field has one row a flow. Those with two columns hold FORWARD and BACKWARD."""

    src_hi: Array
    src_lo: Array
    dst_hi: Array
    dst_lo: Array
    src_port: Array
    dst_port: Array
    protocol: Array
    packets: Array  # as the source counted them, like the bytes
    sampling: Array  # one packet in this many was seen; 0 if the source does not say
    sequel: Array  # it follows another flow between the same ends
    # These may be UNKNOWN.
    start: Array  # microseconds since the epoch
    end: Array  # with an UNKNOWN start, it still gives the duration
    size: Array  # bytes, headers included
    payload: Array  # bytes after the TCP or UDP header
    longest_payload: Array
    flags: Array  # every TCP flag that was sent
    handshake: Array
    window: Array  # of the first TCP packet
    icmp_type: Array
    # Of exports.
    exporter_hi: Array
    exporter_lo: Array
    public_dst_lo: Array  # if NAT hides the destination, and otherwise 0
    is_total: Array  # it counts from the flow's start, and so repeats any earlier report of that flow
    is_recount: Array  # its exporter counted it going out, and has counted it coming in too

    @classmethod
    def having(cls, **known: Array) -> Flows:
        """With every other field UNKNOWN, or 0."""
        count, missing = len(known["protocol"]), (name for name, *_ in FIELDS if name not in known)
        return cls(
            **known, **{name: np.broadcast_to(_BLANK[name], (count, *_BLANK[name].shape[1:])) for name in missing}
        )

    @classmethod
    def from_rows(cls, rows: Array) -> Flows:
        return cls(**{name: rows[name] for name, *_ in FIELDS})

    def as_rows(self) -> Array:
        rows = np.zeros(len(self), FLOW)
        for name, values in vars(self).items():
            rows[name] = values
        return rows

    def __len__(self) -> int:
        return len(self.start)

    def take(self, rows: Array) -> Flows:
        return Flows(**{name: _taken(values, rows) for name, values in vars(self).items()})

    @property
    def has_traffic(self) -> Array:
        """A firewall also reports events that count nothing."""
        return (
            (self.packets[:, FORWARD] > 0)
            | (self.packets[:, BACKWARD] > 0)
            | (self.size[:, 0] > 0)
            | (self.size[:, 1] > 0)
        )

    @property
    def has_destination(self) -> Array:
        return (self.dst_hi != 0) | (self.dst_lo != 0)

    @property
    def sources(self) -> tuple[Array, Array]:
        return self.src_hi, self.src_lo

    @property
    def destinations(self) -> tuple[Array, Array]:
        return self.dst_hi, self.dst_lo

    def details(self) -> pl.DataFrame:
        """The columns that say which flow a record or a verdict is about."""
        return pl.DataFrame(
            {
                "src_ip": address_texts(*self.sources),
                "src_port": self.src_port.astype(np.int32),
                "dst_ip": address_texts(*self.destinations),
                "dst_port": self.dst_port.astype(np.int32),
                "protocol": self.protocol.astype(np.int32),
                "time": pl.Series(self.start.copy()).replace(UNKNOWN, None).cast(pl.Datetime("us", "UTC")),
            }
        )
