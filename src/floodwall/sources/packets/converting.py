"""From the entries of the meter's table to flows and records."""

import numpy as np
import polars as pl

from floodwall.records.flows import ACK, ENDPOINTS, RST, SYN, UNKNOWN, Flows, Handshake
from floodwall.records.normalise import normalise
from floodwall.records.schema import CORE, ICMP, ICMP6, SIDES, TCP, Array, Columns


def _deviation(count: Array, total: Array, squares: Array) -> Array:
    variance = (squares - total**2 / np.maximum(count, 1)) / np.maximum(count - 1, 1)
    return np.where(count > 1, np.sqrt(np.maximum(variance, 0)), 0)


def core_of(entries: Array) -> Columns:
    """The normalised core of finished or open flows."""
    duration = (entries["end"] - entries["start"]).astype(np.float64)
    raw = {"duration": duration, "iat_max": entries["gap_max"], "fwd_window": entries["window"]}
    for at, side in enumerate(SIDES):
        count = raw[f"{side}_packets"] = entries["packets"][:, at].copy()
        total = raw[f"{side}_bytes"] = entries["bytes"][:, at].copy()
        raw[f"{side}_len_min"], raw[f"{side}_len_max"] = entries["len_min"][:, at], entries["len_max"][:, at]
        raw[f"{side}_len_std"] = _deviation(count, total, entries["len_squares"][:, at])
        raw[f"{side}_iat_total"] = (entries["last"][:, at] - entries["first"][:, at]).astype(np.float64)
        raw[f"{side}_iat_max"] = entries["side_gap_max"][:, at]
    raw["iat_std"] = _deviation(raw["fwd_packets"] + raw["bwd_packets"] - 1, duration, entries["gap_squares"])
    raw["fwd_iat_std"] = _deviation(raw["fwd_packets"] - 1, raw["fwd_iat_total"], entries["fwd_gap_squares"])
    columns = normalise(raw)
    return {name: columns[name] for name in CORE}


def _handshakes(entries: Array) -> Array:
    opening = entries["first_flags"] & (SYN | ACK | RST)
    cases: list[tuple[Array, Array | int]] = [
        (entries["protocol"] != TCP, Handshake.COMPLETE),
        (opening & SYN == 0, np.where(entries["sequel"], Handshake.SCRAP, Handshake.MIDSTREAM)),
        (entries["later_flags"] & ACK != 0, Handshake.COMPLETE),
        (opening == SYN, Handshake.HALF_OPEN),
    ]
    return np.select([when for when, _ in cases], [then for _, then in cases], Handshake.UNSOLICITED).astype(np.int8)


def flows_of(entries: Array) -> Flows:
    is_icmp = (entries["protocol"] == ICMP) | (entries["protocol"] == ICMP6)
    return Flows.having(
        **{name: entries[name] for name, _ in ENDPOINTS},
        start=entries["start"],
        end=entries["end"],
        packets=entries["packets"],
        payload=entries["bytes"],
        longest_payload=entries["len_max"],
        flags=entries["flags"].astype(np.int16),
        sequel=entries["sequel"],
        handshake=_handshakes(entries),
        window=entries["window"],
        icmp_type=np.where(is_icmp, entries["first_flags"], np.int16(UNKNOWN)),
    )


def records_of(entries: Array) -> pl.DataFrame:
    flows = flows_of(entries)
    return flows.details().hstack(pl.DataFrame({"handshake": flows.handshake, **core_of(entries)}))
