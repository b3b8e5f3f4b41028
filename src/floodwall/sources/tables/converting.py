"""From a batch of records with addresses and times to flows."""

import numpy as np

from floodwall.records.addresses import parse_addresses
from floodwall.records.flows import UNKNOWN, Flows, Handshake
from floodwall.records.schema import SIDES, TCP, UDP, Array
from floodwall.sources.tables.reader import Batch
from floodwall.sources.tables.times import Clock
from floodwall.support.errors import InputError


def flows_in(batch: Batch, clock: Clock) -> tuple[Flows, Array]:
    """One flow for each row, and whether that row is whole and has a destination and a time."""
    if flows := batch.table.flows:
        if (flows.start == UNKNOWN).all() and flows.has_traffic.any():
            raise InputError(f"{batch.name} does not say when its flows began, which detect needs.")
        return flows, batch.table.is_whole & flows.has_traffic & flows.has_destination & (flows.start != UNKNOWN)
    batch.require(("src_ip", "dst_ip", "time"), "detect")
    core = {name: np.nan_to_num(values) * batch.usable for name, values in batch.columns.items()}

    def given(name: str, otherwise: int | Array, dtype: str) -> Array:
        if name in batch.details.columns:
            return batch.details[name].fill_null(0).to_numpy().astype(dtype)
        return np.full(len(batch), otherwise, dtype)

    def both_ways(name: str, dtype: str, most: float = 2e9) -> Array:
        return np.column_stack([core[f"{side}_{name}"].clip(0, most) for side in SIDES]).astype(dtype)

    times, handshake = (
        clock.microseconds(batch.details["time"], batch.name),
        given("handshake", UNKNOWN, "i1"),
    )  # only our own meter writes that
    start = times.fill_null(0).to_numpy()
    (src_hi, src_lo), (dst_hi, dst_lo) = (parse_addresses(batch.details[f"{end}_ip"]) for end in ("src", "dst"))
    flows = Flows.having(
        src_hi=src_hi,
        src_lo=src_lo,
        dst_hi=dst_hi,
        dst_lo=dst_lo,
        src_port=given("src_port", 0, "u2"),
        dst_port=given("dst_port", 0, "u2"),
        protocol=given("protocol", np.where(core["fwd_window"] >= 0, TCP, UDP), "u1"),
        start=start,
        end=start + core["duration"].astype(np.int64),
        packets=both_ways("packets", "i4"),
        payload=both_ways("bytes", "f4", np.inf),
        longest_payload=both_ways("len_max", "i4"),
        sequel=handshake == Handshake.SCRAP,
        handshake=handshake,
        window=core["fwd_window"].astype(np.int32),
    )
    return flows, batch.usable & times.is_not_null().to_numpy() & flows.has_destination
