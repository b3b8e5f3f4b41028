"""The record: every column's name, spellings, unit, bounds and identities, declared once."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Columns = dict[str, Array]  # one array a column, all of one length

FLOW_TIMEOUT = 120_000_000  # microseconds from a flow's first packet
TCP, UDP, ICMP, ICMP6 = 6, 17, 1, 58
FRAGMENT = 44  # stands as the protocol of any fragment but the first, which has no ports

_BOUNDS = {
    "microseconds": (0, 1e12),
    "packets": (0, 1e12),
    "bytes": (0, 1e15),
    "length": (0, 2**20),  # of one payload; offloading makes these larger than any MTU
    "window": (-1, 65535),
    "code": (0, 255),
    "amount": (0, 1e15),
    "share": (0, 1),
    "number": (-1e18, 1e18),
}


@dataclass(frozen=True)
class Column:
    name: str
    unit: str
    title: str  # as CICFlowMeter heads it, for messages
    aliases: tuple[str, ...] = ()

    @property
    def bounds(self) -> tuple[float, float]:
        return _BOUNDS[self.unit]


def _direction(side: str) -> list[Column]:
    title = side.title()
    total = (f"TotLen {title} Pkts", f"{title} Packets Length Total")
    return [
        Column(f"{side}_packets", "packets", f"Total {title} Packets"),
        Column(f"{side}_bytes", "bytes", f"Total Length of {title} Packets", total),
        *(
            Column(f"{side}_len_{stat}", "length", f"{title} Packet Length {stat.title()}")
            for stat in ("max", "min", "mean", "std")
        ),
        *(
            Column(f"{side}_iat_{stat}", "microseconds", f"{title} IAT {stat.title()}")
            for stat in ("total", "mean", "max")
        ),
    ]


# The columns that mean the same under every Java meter.
_CORE = [
    Column("duration", "microseconds", "Flow Duration"),
    *(Column(f"iat_{stat}", "microseconds", f"Flow IAT {stat.title()}") for stat in ("mean", "std", "max")),
    *_direction("fwd"),
    *_direction("bwd"),
    Column("fwd_iat_std", "microseconds", "Fwd IAT Std"),
    Column("fwd_window", "window", "Init_Win_bytes_forward", ("Init Fwd Win Bytes", "Fwd Init Win Bytes")),
]


def _extra(title: str, *aliases: str) -> Column:
    return Column(re.sub(r"\W+", "_", title.lower().replace("/s", " per s")), "number", title, aliases)


# Read only on request: they differ between meters, repeat the core or describe the capture rig.
_EXTRA = [
    *(_extra(title) for title in ("Flow Bytes/s", "Flow Packets/s", "Flow IAT Min", "Bwd IAT Std", "Down/Up Ratio")),
    *(
        _extra(title.format(side))
        for side in ("Fwd", "Bwd")
        for title in ("{} IAT Min", "{} PSH Flags", "{} URG Flags", "{} Header Length", "{} Packets/s")
    ),
    *(_extra(f"Subflow {side} {what}") for side in ("Fwd", "Bwd") for what in ("Packets", "Bytes")),
    *(
        _extra(*(title.format(side) for title in titles))
        for side in ("Fwd", "Bwd")
        for titles in (
            ("Avg {} Segment Size", "{} Segment Size Avg"),
            ("{} Avg Bytes/Bulk", "{} Bytes/Bulk Avg", "{} Byts/b Avg"),
            ("{} Avg Packets/Bulk", "{} Packet/Bulk Avg", "{} Pkts/b Avg"),
            ("{} Avg Bulk Rate", "{} Bulk Rate Avg", "{} Blk Rate Avg"),
        )
    ),
    *(_extra(f"{flag} Flag Count") for flag in ("FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE")),
    *(_extra(f"{state} {stat}") for state in ("Active", "Idle") for stat in ("Mean", "Std", "Max", "Min")),
    _extra("CWE Flag Count", "CWR Flag Count"),
    _extra("Packet Length Min", "Min Packet Length"),
    _extra("Packet Length Max", "Max Packet Length"),
    _extra("Packet Length Mean"),
    _extra("Packet Length Std"),
    _extra("Packet Length Variance", "Pkt Len Var"),
    _extra("Average Packet Size", "Pkt Size Avg"),
    _extra("Init Bwd Win Bytes", "Init_Win_bytes_backward", "Bwd Init Win Bytes"),
    _extra("Fwd Act Data Packets", "act_data_pkt_fwd"),
    _extra("Fwd Seg Size Min", "min_seg_size_forward"),
]

# Exports and logs count too little for the core. In its place, they give what they can of it and these.
_EXPORTED = [
    Column("ip_protocol", "code", "IP Protocol"),
    *(Column(f"{side}_flags", "code", f"{side.title()} TCP Flags") for side in ("fwd", "bwd")),  # if they have them
]

# What else was reaching a flow's destination. docs/context.md says what each means.
_CONTEXT = [
    Column(f"context_{name}", unit, f"Context {name.replace('_', ' ').title()}")
    for unit, names in (
        ("code", ("kind",)),
        (
            "amount",
            ("packets", "sustained", "flows", "surge", "senders", "size", "sizes", "all_packets", "connections"),
        ),
        ("amount", ("prefix_packets", "prefix_surge", "prefix_hosts", "sampling", "port")),
        ("share", ("answered",)),
    )
    for name in names
]

# Carried beside the features and never trained on.
_DETAILS = [
    Column("src_ip", "text", "Source IP"),
    Column("src_port", "number", "Source Port"),
    Column("dst_ip", "text", "Destination IP"),
    Column("dst_port", "number", "Destination Port"),
    Column("protocol", "number", "Protocol"),
    Column("time", "text", "Timestamp"),
    Column("handshake", "number", "Handshake"),  # from Floodwall's own meter
    Column("label", "text", "Label"),
]

COLUMNS = {column.name: column for column in (*_CORE, *_EXPORTED, *_EXTRA, *_CONTEXT, *_DETAILS)}
CORE = tuple(column.name for column in _CORE)
EXPORTED = tuple(column.name for column in _EXPORTED)
EXTRA = tuple(column.name for column in _EXTRA)
CONTEXT = tuple(column.name for column in _CONTEXT)
WITH_CONTEXT = ("duration", "iat_mean", "fwd_packets", "bwd_packets", *CONTEXT)  # every source has the first four
DETAILS = tuple(column.name for column in _DETAILS)
TIMES = tuple(column.name for column in _CORE if column.unit == "microseconds")
SIDES = ("fwd", "bwd")

# Identities. A mean is (total, the counts it is spread over, how many fewer gaps than packets).
MEANS = {
    "iat_mean": ("duration", ("fwd_packets", "bwd_packets"), 1),
    **{f"{side}_len_mean": (f"{side}_bytes", (f"{side}_packets",), 0) for side in SIDES},
    **{f"{side}_iat_mean": (f"{side}_iat_total", (f"{side}_packets",), 1) for side in SIDES},
}
# Each chain rises from left to right.
ORDERED = (
    ("iat_mean", "iat_max", "duration"),
    ("iat_std", "iat_max"),
    ("context_packets", "context_all_packets"),
    ("fwd_iat_std", "fwd_iat_max"),
    *((f"{side}_len_min", f"{side}_len_mean", f"{side}_len_max", f"{side}_bytes") for side in SIDES),
    *((f"{side}_len_std", f"{side}_len_max") for side in SIDES),
    *((f"{side}_iat_mean", f"{side}_iat_max", f"{side}_iat_total", "duration") for side in SIDES),
)
# A column is 0 unless its direction has at least this many packets.
NEEDS_PACKETS = {
    f"{side}_{name}": (f"{side}_packets", least)
    for side in SIDES
    for name, least in (("bytes", 1), ("len_std", 2), ("iat_total", 2))
}

_SHORT = {
    "packets": "pkt", "packet": "pkt", "pkts": "pkt", "bytes": "byt", "byts": "byt", "length": "len",
    "total": "tot", "forward": "fwd", "backward": "bwd", "count": "cnt", "average": "avg",
    "segment": "seg", "source": "src", "destination": "dst",
}  # fmt: skip
_LONG = re.compile("|".join(_SHORT))


def spelling(heading: str) -> str:
    """A heading without its case, spacing, punctuation and choice of abbreviations."""
    return _LONG.sub(lambda word: _SHORT[word[0]], re.sub("[^a-z0-9]", "", heading.lower()))


_BY_SPELLING = {
    spelling(text): column.name for column in COLUMNS.values() for text in (column.name, column.title, *column.aliases)
}


@lru_cache(maxsize=1024)
def column_named(heading: str) -> str | None:
    return _BY_SPELLING.get(spelling(heading))


def is_complete(columns: Collection[str]) -> bool:
    """Whether these are a meter's records, with all of the core, and not an export's."""
    return "fwd_window" in columns


def has_context(columns: Collection[str]) -> bool:
    return CONTEXT[0] in columns


def defining(columns: Collection[str]) -> list[str]:
    """Of these columns, those that tell one record from another."""
    return [name for name in (*CORE, *EXPORTED, *CONTEXT) if name in columns]


def title_of(name: str) -> str:
    """For people. A name that is no column's, such as score, is only capitalised."""
    return COLUMNS[name].title if name in COLUMNS else name.capitalize()
