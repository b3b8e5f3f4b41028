"""From the entries of the meter's table to flows and records."""

from typing import Any

import numpy as np
import polars as pl

from floodwall.records.flows import ACK, ENDPOINTS, FLOW, RST, SYN, UNKNOWN, Flows, Handshake
from floodwall.records.normalise import normalise
from floodwall.records.schema import CORE, ICMP, ICMP6, SIDES, TCP, Array, Columns
from floodwall.support.compiling import compiled, inlined

_OF_FLOW = ("duration", "iat_max", "iat_std", "fwd_iat_std", "fwd_window")
_OF_SIDE = ("packets", "bytes", "len_min", "len_max", "len_std", "iat_total", "iat_max")
_MEASURED = (*_OF_FLOW, *(f"{side}_{name}" for side in SIDES for name in _OF_SIDE))
_ENDS = np.dtype([*ENDPOINTS, ("handshake", "i1"), ("start", "i8")], align=True)


@inlined
def _deviation(count: int, total: float, squares: float) -> float:
    return np.sqrt(max((squares - total * total / count) / (count - 1), 0)) if count > 1 else 0


@compiled(nogil=True)
def _measure(entries: Any) -> tuple[Array, Array]:
    """[_MEASURED, entries], and rows of _ENDS."""
    out, all_ends = np.empty((len(_MEASURED), len(entries)), np.float32), np.empty(len(entries), _ENDS)
    for at in range(len(entries)):
        entry, ends = entries[at], all_ends[at]
        _copy_ends(ends, entry)
        duration, gaps = float(entry.end - entry.start), entry.packets[0] + entry.packets[1] - 1
        out[0, at], out[1, at], out[2, at] = duration, entry.gap_max, _deviation(gaps, duration, entry.gap_squares)
        out[3, at] = _deviation(entry.packets[0] - 1, float(entry.last[0] - entry.first[0]), entry.fwd_gap_squares)
        out[4, at] = entry.window
        for side in range(2):
            count, total, row = entry.packets[side], entry.bytes[side], len(_OF_FLOW) + side * len(_OF_SIDE)
            out[row, at], out[row + 1, at] = count, total
            out[row + 2, at], out[row + 3, at] = entry.len_min[side], entry.len_max[side]
            out[row + 4, at] = _deviation(count, total, entry.len_squares[side])
            out[row + 5, at], out[row + 6, at] = entry.last[side] - entry.first[side], entry.side_gap_max[side]
    return out, all_ends


def _as_core(measured: Array) -> Columns:
    columns = normalise(dict(zip(_MEASURED, measured, strict=True)))
    return {name: columns[name] for name in CORE}


def core_of(entries: Array) -> Columns:
    """The normalised core of finished or open flows."""
    return _as_core(_measure(entries)[0])


@inlined
def _handshake(entry: Any) -> Handshake:
    opening = entry.first_flags & (SYN | ACK | RST)
    if entry.protocol != TCP:
        return Handshake.COMPLETE
    if not opening & SYN:
        return Handshake.SCRAP if entry.sequel else Handshake.MIDSTREAM
    if entry.later_flags & ACK:
        return Handshake.COMPLETE
    return Handshake.HALF_OPEN if opening == SYN else Handshake.UNSOLICITED


@inlined
def _copy_ends(flow: Any, entry: Any) -> None:
    flow.src_hi, flow.src_lo, flow.src_port = entry.src_hi, entry.src_lo, entry.src_port
    flow.dst_hi, flow.dst_lo, flow.dst_port = entry.dst_hi, entry.dst_lo, entry.dst_port
    flow.protocol, flow.start, flow.handshake = entry.protocol, entry.start, _handshake(entry).value


@inlined
def fill_in(flow: Any, entry: Any) -> None:
    """A row of FLOW from an entry. What only exports have is left as it is, and should be 0."""
    _copy_ends(flow, entry)
    flow.end, flow.sequel, flow.window = entry.end, entry.sequel, entry.window
    flow.icmp_type = entry.first_flags if entry.protocol in (ICMP, ICMP6) else UNKNOWN
    for side in range(2):
        flow.packets[side], flow.payload[side], flow.size[side] = entry.packets[side], entry.bytes[side], UNKNOWN
        flow.longest_payload[side], flow.flags[side] = entry.len_max[side], entry.flags[side]


@compiled(nogil=True)
def flows_of(entries: Any) -> Array:
    """As rows of FLOW."""
    flows = np.zeros(len(entries), FLOW)
    for at in range(len(entries)):
        fill_in(flows[at], entries[at])
    return flows


def records_of(entries: Array) -> pl.DataFrame:
    measured, ends = _measure(entries)
    details = Flows.having(**{name: ends[name] for name in _ENDS.names or ()}).details()
    return details.hstack(pl.DataFrame({"handshake": ends["handshake"].copy(), **_as_core(measured)}))
