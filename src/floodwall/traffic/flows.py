"""From the meter's flows to records."""

import numpy as np
import polars as pl

from floodwall.traffic.normalise import normalise
from floodwall.traffic.packets import ACK, RST, SYN, address_texts
from floodwall.traffic.schema import CORE, SIDES, TCP, Array, Columns

# The `handshake` column. Anything but TCP counts as complete.
COMPLETE, HALF_OPEN, UNSOLICITED, MIDSTREAM, SCRAP = range(5)


def _deviation(count: Array, total: Array, squares: Array) -> Array:
    variance = (squares - total**2 / np.maximum(count, 1)) / np.maximum(count - 1, 1)
    return np.where(count > 1, np.sqrt(np.maximum(variance, 0)), 0)


def core_of(flows: Array) -> Columns:
    """The normalised core of finished or open flows."""
    duration = (flows["end"] - flows["start"]).astype(np.float64)
    raw = {"duration": duration, "iat_max": flows["gap_max"], "fwd_window": flows["window"]}
    for at, side in enumerate(SIDES):
        count = raw[f"{side}_packets"] = flows["packets"][:, at].copy()
        total = raw[f"{side}_bytes"] = flows["bytes"][:, at].copy()
        raw[f"{side}_len_min"], raw[f"{side}_len_max"] = flows["len_min"][:, at], flows["len_max"][:, at]
        raw[f"{side}_len_std"] = _deviation(count, total, flows["len_squares"][:, at])
        raw[f"{side}_iat_total"] = (flows["last"][:, at] - flows["first"][:, at]).astype(np.float64)
        raw[f"{side}_iat_max"] = flows["side_gap_max"][:, at]
    raw["iat_std"] = _deviation(raw["fwd_packets"] + raw["bwd_packets"] - 1, duration, flows["gap_squares"])
    raw["fwd_iat_std"] = _deviation(raw["fwd_packets"] - 1, raw["fwd_iat_total"], flows["fwd_gap_squares"])
    columns = normalise(raw)
    return {name: columns[name] for name in CORE}


def context_of(flows: Array) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "src_ip": address_texts(flows["src_hi"], flows["src_lo"]),
            "src_port": flows["src_port"].astype(np.int32),
            "dst_ip": address_texts(flows["dst_hi"], flows["dst_lo"]),
            "dst_port": flows["dst_port"].astype(np.int32),
            "protocol": flows["protocol"].astype(np.int32),
            "time": pl.Series(flows["start"].copy()).cast(pl.Datetime("us", "UTC")),
        }
    )


def handshakes(flows: Array) -> Array:
    """How each flow began: a lone SYN, a lone SYN-ACK, with no SYN, or as the rest of a closed connection."""
    opening, continued = flows["first_flags"] & (SYN | ACK | RST), flows["later_flags"] & ACK != 0
    cases: list[tuple[Array, Array | int]] = [
        (flows["protocol"] != TCP, COMPLETE),
        (opening & SYN == 0, np.where(flows["sequel"], SCRAP, MIDSTREAM)),
        (continued, COMPLETE),
        (opening == SYN, HALF_OPEN),
    ]
    return np.select([when for when, _ in cases], [then for _, then in cases], UNSOLICITED).astype(np.int8)


def records_of(flows: Array) -> pl.DataFrame:
    return context_of(flows).hstack(pl.DataFrame({"handshake": handshakes(flows), **core_of(flows)}))
