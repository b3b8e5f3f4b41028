"""Flow logs, one entry each: which headings hold what, and whatever else is peculiar to it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import polars as pl

from floodwall.records.flows import ACK, FIN, PSH, RST, SYN
from floodwall.records.schema import CORE, column_named, spelling

# What a log may have, in this order. Times may be in any spelling that `Clock` reads, and a duration is in seconds.
NEEDED = ("src_ip", "dst_ip", "protocol", "fwd_packets", "fwd_bytes")
OPTIONAL = (
    *("src_port", "dst_port", "bwd_packets", "bwd_bytes", "fwd_flags", "bwd_flags", "icmp_type"),
    *("start", "end", "duration", "sampling_rate", "exporter", "label"),
    *("public_dst_ip", "is_total", "is_recount"),
)
SKIPPED = "the log says that it has skipped flows"

Adjust = Callable[[pl.DataFrame], pl.DataFrame]


@dataclass(frozen=True)
class Log:
    name: str
    # By column, the headings that may hold it, with spaces between. The first that is filled counts.
    # A slash leads into a nested object.
    headings: Mapping[str, str]
    marks: tuple[str, ...] = ("start",)  # the columns that it must have besides those that all need
    adjust: Adjust = field(default=lambda frame: frame)  # on text, with every column present

    def positions(self, headings: Sequence[str]) -> dict[str, list[int]]:
        spelt, found = list(map(spelling, headings)), dict[str, list[int]]()
        for column, names in self.headings.items():
            for name in dict.fromkeys(map(spelling, names.split())):
                if name in spelt:
                    found.setdefault(column, []).extend(at for at, heading in enumerate(spelt) if heading == name)
        return found

    def lacks(self, columns: Collection[str]) -> list[str]:
        return [column for column in (*NEEDED, *self.marks) if column not in columns]


def _number(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Float64, strict=False)


def _flags_in(letters: pl.Expr, bits: Mapping[str, int]) -> pl.Expr:
    return (
        pl.max_horizontal(0).cast(pl.Int64).or_(*(letters.str.contains(f"[{one}]") * bit for one, bit in bits.items()))
    )


def _zeek(frame: pl.DataFrame) -> pl.DataFrame:
    bits = {"SH": SYN, "HADF": ACK, "D": PSH, "F": FIN, "R": RST}  # capitals are the originator's
    # IoT-23 appends its two labels to the last column, with spaces between.
    label = pl.coalesce("label", pl.col("appended").str.extract(r"(\S+)\s+\S+$"))
    detail = pl.coalesce("detail", pl.col("appended").str.extract(r"(\S+)$"), pl.lit("-"))
    is_icmp = pl.col("protocol") == "icmp"
    return frame.with_columns(
        fwd_flags=_flags_in(pl.col("history"), bits),
        bwd_flags=_flags_in(pl.col("history"), {letters.lower(): bit for letters, bit in bits.items()}),
        icmp_type=pl.when(is_icmp).then("src_port"),
        protocol=pl.when(is_icmp & pl.col("dst_ip").str.contains(":")).then(pl.lit("58")).otherwise("protocol"),
        label=pl.when(detail.str.contains("(?i)^d?dos$"))
        .then(detail)
        .otherwise((label + " " + detail).str.strip_suffix(" -")),
    )


def _suricata(frame: pl.DataFrame) -> pl.DataFrame:
    flags = pl.col("fwd_flags", "bwd_flags").str.to_integer(base=16, strict=False)
    return frame.filter(kind="flow").with_columns(flags)  # alerts carry a flow object too


def _nfdump(frame: pl.DataFrame) -> pl.DataFrame:
    letters = _flags_in(
        pl.col("fwd_flags"), {"F": FIN, "S": SYN, "R": RST, "P": PSH, "A": ACK, "U": 32, "E": 64, "C": 128}
    )
    in_hex = pl.col("fwd_flags").str.strip_prefix("0x").str.to_integer(base=16, strict=False)
    flags = (
        pl.when(pl.col("fwd_flags").str.starts_with("0x"))
        .then(in_hex)
        .otherwise(pl.coalesce(_number("fwd_flags"), letters))
    )
    return frame.with_columns(fwd_flags=flags)


def _aws(frame: pl.DataFrame) -> pl.DataFrame:
    """It reports ACK only together with SYN, though a connection that carried data or was closed has sent it."""
    flags = _number("fwd_flags").cast(pl.Int64, strict=False)
    has_acked = (flags & FIN > 0) | (_number("fwd_bytes") > 100 * _number("fwd_packets"))
    return frame.with_columns(
        fwd_flags=pl.when(has_acked & (flags > 0)).then(flags | ACK).otherwise(flags),
        reason=pl.when(status="SKIPDATA").then(pl.lit(SKIPPED)).otherwise("reason"),
    )


def _nf(frame: pl.DataFrame) -> pl.DataFrame:
    """In most rows of the second edition, the duration has wrapped, and counts down from 2**32 microseconds."""
    milliseconds = _number("duration")
    unwrapped = (
        pl.when(milliseconds.is_between(4e6, 2**32 / 1000)).then(2**32 // 1000 - milliseconds).otherwise(milliseconds)
    )
    return frame.with_columns(duration=unwrapped / 1000)


AWS_DEFAULT = (
    "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end action log-status"
)

# The first that fits wins.
LOGS = (
    Log(
        "floodwall-export",  # as `floodwall meter` writes them
        {column: column for column in (*NEEDED, *OPTIONAL)} | {"start": "time"},
        marks=("sampling_rate", "duration"),
        adjust=lambda frame: frame.with_columns(duration=_number("duration") / 1e6),
    ),
    Log(
        "zeek",
        {
            "src_ip": "id.orig_h", "dst_ip": "id.resp_h", "src_port": "id.orig_p", "dst_port": "id.resp_p",
            "protocol": "proto", "start": "ts", "duration": "duration", "history": "history",
            "fwd_packets": "orig_pkts", "fwd_bytes": "orig_ip_bytes",
            "bwd_packets": "resp_pkts", "bwd_bytes": "resp_ip_bytes",
            "label": "label", "detail": "detailed-label", "appended": "tunnel_parents_label_detailed-label",
        },
        adjust=_zeek,
    ),
    Log(
        "suricata",
        {
            "kind": "event_type", "src_ip": "src_ip", "dst_ip": "dest_ip", "src_port": "src_port",
            "dst_port": "dest_port", "protocol": "proto", "start": "flow/start", "end": "flow/end",
            "fwd_packets": "flow/pkts_toserver", "fwd_bytes": "flow/bytes_toserver", "fwd_flags": "tcp/tcp_flags_ts",
            "bwd_packets": "flow/pkts_toclient", "bwd_bytes": "flow/bytes_toclient", "bwd_flags": "tcp/tcp_flags_tc",
            "icmp_type": "icmp_type", "label": "label",
        },
        marks=("kind", "start"),
        adjust=_suricata,
    ),
    Log(
        "goflow2",
        {
            "src_ip": "src_addr", "dst_ip": "dst_addr", "src_port": "src_port", "dst_port": "dst_port",
            "protocol": "proto", "fwd_packets": "packets", "fwd_bytes": "bytes", "fwd_flags": "tcp_flags",
            "start": "time_flow_start_ns time_flow_start_ms time_flow_start TimeFlowStart time_received_ns",
            "end": "time_flow_end_ns time_flow_end_ms time_flow_end TimeFlowEnd",
            "icmp_type": "icmp_type", "sampling_rate": "sampling_rate", "exporter": "sampler_address", "label": "label",
        },
    ),
    Log(
        "aws-vpc",
        {
            "src_ip": "pkt-srcaddr srcaddr", "dst_ip": "pkt-dstaddr dstaddr",  # the first is the one behind a gateway
            "src_port": "srcport", "dst_port": "dstport", "protocol": "protocol", "start": "start", "end": "end",
            "fwd_packets": "packets", "fwd_bytes": "bytes", "fwd_flags": "tcp-flags", "exporter": "interface-id",
            "status": "log-status", "label": "label",
        },
        adjust=_aws,
    ),
    Log(
        "nfdump",
        {
            "src_ip": "sa srcAddr src4_addr src6_addr src", "src_port": "sp srcPort src_port sport",
            "dst_ip": "da dstAddr dst4_addr dst6_addr dst", "dst_port": "dp dstPort dst_port dport",
            "start": "ts firstSeen first t_first start_utc", "end": "te lastSeen last t_last",
            "duration": "td duration", "fwd_packets": "ipkt packets in_packets inPackets",
            "fwd_bytes": "ibyt bytes in_bytes inBytes",
            "bwd_packets": "opkt out_packets outPackets", "bwd_bytes": "obyt out_bytes outBytes",
            "protocol": "pr proto", "fwd_flags": "flg flags tcp_flags", "icmp_type": "icmp_type",
            "exporter": "ra routerIP ip4_router ip6_router",
        },
        adjust=_nfdump,
    ),
    Log(
        "nf",  # the NF-* datasets, which nProbe wrote
        {
            "src_ip": "IPV4_SRC_ADDR", "dst_ip": "IPV4_DST_ADDR", "src_port": "L4_SRC_PORT", "dst_port": "L4_DST_PORT",
            "protocol": "PROTOCOL", "start": "FLOW_START_MILLISECONDS", "duration": "FLOW_DURATION_MILLISECONDS",
            "fwd_packets": "IN_PKTS", "fwd_bytes": "IN_BYTES", "fwd_flags": "CLIENT_TCP_FLAGS",
            "bwd_packets": "OUT_PKTS", "bwd_bytes": "OUT_BYTES", "bwd_flags": "SERVER_TCP_FLAGS",
            "icmp_type": "ICMP_IPV4_TYPE", "label": "Attack Label",
        },
        marks=("duration",),
        adjust=_nf,
    ),
)  # fmt: skip


@lru_cache(maxsize=64)
def log_of(headings: tuple[str, ...]) -> Log | None:
    """None for a meter's records, whatever else they have."""
    if set(CORE) <= set(map(column_named, headings)):
        return None
    return next((log for log in LOGS if not log.lacks(log.positions(headings))), None)


def nearest_log(headings: tuple[str, ...]) -> tuple[Log, list[str]] | None:
    """For a table that fits none: the log that it has most of, and the headings that it lacks."""
    log = max(LOGS[1:], key=lambda log: len(log.positions(headings)))
    found = log.positions(headings)
    is_near = len(found) >= 5 and len(found) > len(set(CORE).intersection(map(column_named, headings)))
    return (log, [log.headings[column].split()[-1] for column in log.lacks(found)]) if is_near else None
