"""Ordinary flows, and the logs that Zeek and goflow2 would write of them."""

from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.inputs import traffic
from floodwall.detection.exporting import as_exported
from floodwall.records.flows import FORWARD, Flows
from floodwall.records.schema import TCP, UDP, Array

PACKETS_A_FLOW = 7  # more than they have


def ordinary_flows(count: int) -> Array:
    """Rows of FLOW with one direction each, in order of their ends."""
    flows = as_exported(traffic(False, PACKETS_A_FLOW * count, np.random.default_rng(count)))[:count]
    if len(flows) < count:
        raise ValueError(f"expected {count} flows, simulated {len(flows)}")
    return flows.take(np.argsort(flows["end"], kind="stable"))


def _frame(rows: Array) -> pl.DataFrame:
    flows = Flows.from_rows(rows)
    counted = {"packets": flows.packets, "bytes": flows.size, "flags": flows.flags.clip(0)}
    return flows.details().with_columns(
        start=flows.start.copy(),
        end=flows.end.copy(),
        name=pl.col("protocol").replace_strict({TCP: "tcp", UDP: "udp"}, default="icmp"),
        **{name: values[:, FORWARD].copy() for name, values in counted.items()},
    )


def write_zeek(path: Path, rows: Array) -> Path:
    ends = {"id.orig_h": "src_ip", "id.orig_p": "src_port", "id.resp_h": "dst_ip", "id.resp_p": "dst_port"}
    log = _frame(rows).select(
        ts=pl.col("start") / 1e6,
        uid=pl.lit("C") + pl.col("start").cast(pl.String),
        **ends,
        proto="name",
        duration=(pl.col("end") - pl.col("start")) / 1e6,
        history=pl.when(pl.col("protocol") == TCP).then(pl.lit("SADF")).otherwise(pl.lit("D")),
        orig_pkts="packets",
        orig_ip_bytes="bytes",
        resp_pkts=0,
        resp_ip_bytes=0,
    )
    with path.open("wb") as file:
        file.write("\t".join(["#separator \\x09\n#fields", *log.columns]).encode() + b"\n")
        log.write_csv(file, include_header=False, separator="\t", float_precision=6)
    return path


def write_goflow2(path: Path, rows: Array) -> Path:
    _frame(rows).select(
        "src_port",
        "dst_port",
        "packets",
        "bytes",
        time_flow_start_ns=pl.col("start") * 1000,
        time_flow_end_ns=pl.col("end") * 1000,
        sampler_address=pl.lit("192.0.2.1"),
        sampling_rate=1,
        src_addr="src_ip",
        dst_addr="dst_ip",
        proto=pl.col("name").str.to_uppercase(),
        tcp_flags="flags",
    ).write_ndjson(path)
    return path
