"""From a log's text to flows."""

from dataclasses import replace

import numpy as np
import polars as pl

from floodwall.records.addresses import parse_addresses
from floodwall.records.flows import NAMED_EXPORTER, UNKNOWN, Flows
from floodwall.records.schema import CONTEXT, ICMP, ICMP6, SIDES, TCP, Array
from floodwall.sources.tables.logs import NEEDED, OPTIONAL, Log, log_of
from floodwall.sources.tables.table import Table, with_faults
from floodwall.sources.tables.times import Clock
from floodwall.support.errors import InputError

_EMPTY = ["", "-", "(empty)", "None", "null"]
_PROTOCOLS = {
    "hopopt": 0, "icmp": 1, "igmp": 2, "ipip": 4, "tcp": 6, "udp": 17, "ipv6": 41, "ipv6-frag": 44, "frag6": 44,
    "gre": 47, "esp": 50, "ah": 51, "icmp6": 58, "icmpv6": 58, "ipv6-icmp": 58, "ospf": 89, "pim": 103, "vrrp": 112,
    "l2tp": 115, "sctp": 132,
}  # fmt: skip
_OTHER_PROTOCOL = 255
MAX_COUNT = 1e15


def key_at(position: int) -> str:
    """The name of a log's column in a table."""
    return f"column {position + 1}"


def _texts(table: Table, log: Log) -> pl.DataFrame:
    """Every column that the log can have, under our names for them."""
    places = log.positions(table.headings)
    written = pl.DataFrame([table.text(name).cast(pl.String) for name in table.columns if name != "reason"])
    written = written.select(pl.when(~pl.all().is_in(_EMPTY)).then(pl.all()))
    absent = dict.fromkeys((*NEEDED, *OPTIONAL, *log.headings), pl.lit(None, pl.String))
    present = {column: pl.coalesce(map(key_at, found)) for column, found in places.items()}
    reason = pl.Series(table.columns["reason"]) if "reason" in table.columns else pl.lit(None, pl.String)
    return log.adjust(written.select(**absent | present, reason=reason))


class _Cells:
    """Numbers from the text. A cell that holds something else makes its row a broken one."""

    def __init__(self, table: Table, frame: pl.DataFrame) -> None:
        self._table, self._frame = replace(table, columns=frame.to_dict()), frame
        self.faults: list[tuple[str, Array]] = []

    def numbers(self, name: str, empty: int, most: float, dtype: str, least: int = 0) -> Array:
        if not self._frame[name].count():  # as most are, in any one kind of log
            return np.full(self._frame.height, empty).astype(dtype)
        values = self._table.numbers(name)
        is_sound = (values >= least) & (values <= most)
        self.faults.append(
            (f"{name} is out of range or not a number", ~is_sound & self._frame[name].is_not_null().to_numpy())
        )
        return np.where(is_sound, values, empty).astype(dtype)

    def both_ways(self, name: str, empty: int, most: float, dtype: str) -> Array:
        return np.column_stack([self.numbers(f"{side}_{name}", empty, most, dtype, min(empty, 0)) for side in SIDES])

    def counters(self, name: str) -> Array:
        for side in SIDES:
            written = self._frame[f"{side}_{name}"]
            if len(grouped := written.filter(written.str.contains(r"^\d{1,3}([.,]\d{3})+$"))):
                raise InputError(
                    f'{self._table.name} has "{grouped[0]}" for {name}. Save it without thousands separators.'
                )
        return self.both_ways(name, 0, MAX_COUNT, "i8")

    def require_whole_rows(self) -> None:
        """A row with no counter at all only reports that there was no data."""
        counts = self._frame.select(pl.col("fwd_packets").is_not_null() | pl.col("fwd_bytes").is_not_null()).to_series()
        self.faults += [(f"{name} is missing", (counts & self._frame[name].is_null()).to_numpy()) for name in NEEDED]

    def addresses(self, name: str) -> tuple[Array, Array]:
        if not self._frame[name].count():
            return np.zeros(self._frame.height, np.uint64), np.zeros(self._frame.height, np.uint64)
        hi, lo = parse_addresses(self._frame[name])
        self.faults.append(
            (f"{name} is not an address", (hi | lo == 0) & (self._frame[name] != "::").fill_null(False).to_numpy())
        )
        return hi, lo

    def times(self) -> tuple[Array, Array]:
        clock = Clock(remedy="Write dates with the year first.")
        start, end = (clock.microseconds(self._frame[name], self._table.name) for name in ("start", "end"))
        self.faults.append(
            ("its time cannot be read", (start.is_null() & self._frame["start"].is_not_null()).to_numpy())
        )
        stated = self.numbers("seconds", UNKNOWN, 1e9, "f8")
        duration = np.where(stated >= 0, np.round(stated * 1e6), (end - start).fill_null(0).to_numpy().clip(0))
        first = start.fill_null(UNKNOWN).to_numpy()
        return first, first + duration.astype(np.int64)


def _exporters(written: pl.Series) -> tuple[Array, Array]:
    distinct = written.unique(maintain_order=True)
    hi, lo = parse_addresses(distinct)
    is_named = (hi | lo == 0) & distinct.is_not_null().to_numpy()
    hi[is_named], lo[is_named] = NAMED_EXPORTER, distinct.filter(is_named).hash().to_numpy()
    which = written.replace_strict(distinct, range(len(distinct)), return_dtype=pl.Int64).to_numpy().astype(int)
    return hi[which], lo[which]


@np.errstate(all="ignore")
def with_flows(table: Table) -> Table:
    """A log's table as flows, with its labels and the reasons why rows are broken. Any other stays as it is."""
    if table.flows is not None or not (log := log_of(table.headings)):
        return table
    frame = _texts(table, log)
    by_name = pl.col("protocol").str.to_lowercase().replace_strict(_PROTOCOLS, default=_OTHER_PROTOCOL)
    is_a_name = pl.col("protocol").str.contains(r"^[a-zA-Z][a-zA-Z0-9_/+ -]*$")
    frame = frame.with_columns(protocol=pl.when(is_a_name).then(by_name.cast(pl.String)).otherwise("protocol"))
    cells = _Cells(table, frame.rename({"duration": "seconds"}))
    (src_hi, src_lo), (dst_hi, dst_lo) = cells.addresses("src_ip"), cells.addresses("dst_ip")
    (start, end), (exporter_hi, exporter_lo) = cells.times(), _exporters(frame["exporter"])
    protocol, flags = cells.numbers("protocol", 0, 255, "u1"), cells.both_ways("flags", UNKNOWN, 0x0FFF, "i2")
    is_icmp = (protocol == ICMP) | (protocol == ICMP6)
    flows = Flows.having(
        src_hi=src_hi,
        src_lo=src_lo,
        dst_hi=dst_hi,
        dst_lo=dst_lo,
        src_port=cells.numbers("src_port", 0, 65535, "u2"),
        dst_port=cells.numbers("dst_port", 0, 65535, "u2"),
        protocol=protocol,
        start=start,
        end=end,
        packets=cells.counters("packets"),
        size=cells.counters("bytes"),
        flags=np.where((protocol == TCP)[:, None] & (flags > 0), flags & 0xFF, UNKNOWN).astype(
            np.int16
        ),  # 0: not filled
        icmp_type=np.where(is_icmp, cells.numbers("icmp_type", UNKNOWN, 255, "i2"), UNKNOWN).astype(np.int16),
        sampling=cells.numbers("sampling_rate", 0, 2**32, "f4"),
        exporter_hi=exporter_hi,
        exporter_lo=exporter_lo,
        public_dst_lo=cells.addresses("public_dst_ip")[1],
        is_total=cells.numbers("is_total", 0, 1, "?"),
        is_recount=cells.numbers("is_recount", 0, 1, "?"),
    )
    cells.require_whole_rows()
    columns = {"reason": with_faults(frame["reason"], cells.faults)}
    if frame["label"].count():
        columns["label"] = frame["label"]
    context = {name: table.numbers(name) for name in CONTEXT if name in table.columns}
    return Table(table.name, (log.name,), columns | context, flows=flows)
