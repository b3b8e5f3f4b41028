"""Telling which program wrote a table of records."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from floodwall.records.schema import Columns, spelling

Meter = Literal["java", "python", "export"]

_METERS = {
    "java": "the Java meter, which measures payloads",
    "python": "the Python meter, which measures whole frames and cuts flows differently",
    "export": "exports or logs, which count only packets and whole bytes",
}


def described(meter: Meter) -> str:
    """For a message that says why two kinds of record cannot be compared."""
    return _METERS[meter]


@dataclass(frozen=True)
class Dialect:
    name: str
    marks: tuple[str, ...]  # headings that together give it away
    meter: Meter = "java"


PYTHON_METER = Dialect("python-cicflowmeter", ("src_mac", "totlen_fwd_pkts"), "python")
SIMULATED = Dialect("floodwall-simulated", ("simulated", "fwd_window"))
FLOODWALL = Dialect("floodwall", ("fwd_window",))

# The first match wins.
_DIALECTS = (
    PYTHON_METER,
    SIMULATED,
    FLOODWALL,
    Dialect("cicddos2019", ("SimillarHTTP",)),
    Dialect("cicddos2019-cleaned", ("Fwd Packets Length Total",)),
    Dialect("cicids2017-corrected", ("Total TCP Flow Time",)),
    Dialect("cicflowmeter-4", ("FWD Init Win Bytes",)),
    Dialect("cicflowmeter-2018", ("TotLen Fwd Pkts",)),
    Dialect("cicids2017", ("Init_Win_bytes_forward", "Protocol")),
    Dialect("cicids2017-ml", ("Init_Win_bytes_forward",)),
    Dialect("cicflowmeter", ()),
)


@lru_cache(maxsize=32)
def dialect_of(headings: Sequence[str]) -> Dialect:
    spelt = [spelling(heading) for heading in headings]
    # Later Python meters dropped the MAC columns, but kept a column order that no Java meter has.
    if "flowduration,flowbyts,flowpkts,fwdpkts,bwdpkts,totfwdpkt" in ",".join(spelt):
        return PYTHON_METER
    return next(dialect for dialect in _DIALECTS if all(spelling(mark) in spelt for mark in dialect.marks))


@lru_cache(maxsize=32)
def could_be_python(headings: Sequence[str]) -> bool:
    return dialect_of(headings).meter == "python" or "totlen_fwd_pkts" in (one.strip().lower() for one in headings)


def holds_frames(raw: Columns) -> bool:
    """Catch a reordered Python-meter file: its names are ambiguous, but no TCP packet in it is empty."""
    shortest = raw["fwd_len_min"][raw["fwd_window"] > 0]
    return len(shortest) >= 20 and bool((shortest >= 40).all())
