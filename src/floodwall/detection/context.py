"""Giving each flow its context: what else was reaching its destination when it began, or when it ended.

It comes from the same rows as incidents do. Baselines start blank, so that it depends on the input alone.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from floodwall.detection.baselines import FIRST_LOOK, Baselines
from floodwall.detection.habits import Habits
from floodwall.detection.measures import Measure
from floodwall.detection.rows import ALL_VECTORS, HOST, WIDE, Rows, host_bits_at, prefix_of, row_key, rows_of
from floodwall.detection.shapes import Members
from floodwall.detection.tables import NOWHERE, Table
from floodwall.detection.windows import MIN_PACKETS, TICK, Step, Window
from floodwall.records.flows import UNKNOWN
from floodwall.records.hashing import mix
from floodwall.records.schema import CONTEXT, Array, Columns
from floodwall.records.vectors import DNS, NTP, QUIC, Kind, kinds_of
from floodwall.support.compiling import AHEAD, compiled, prefetch

MAX_ROWS = 1 << 22
LATER_WINDOWS = 3  # after a flow's start, which tell a flood that it begins from a burst
_OF_HOST = (
    "packets",
    "sustained",
    "flows",
    "surge",
    "senders",
    "size",
    "sizes",
    "answered",
    "all_packets",
    "connections",
)
_OF_PREFIX = {"prefix_packets": "packets", "prefix_surge": "surge", "prefix_hosts": "senders"}
_NOTED = np.dtype([("tick", "i8"), ("values", "f4", len(_OF_HOST))])
_PACKETS, _SUSTAINED = map(_OF_HOST.index, ("packets", "sustained"))


_LOOKS = LATER_WINDOWS + 3


@compiled(nogil=True)
def _keys_around(flows: Any, codes: Any, level: int) -> tuple[Array, Array]:
    """Of each flow's row, in the windows around its start and before its end.

    A flood's flows come in runs that have the same keys, so this gives [runs, looks], and where each run ends.
    """
    keys, ends, runs = np.empty((len(flows), _LOOKS), np.uint64), np.empty(len(flows), np.int64), 0
    for at in range(len(flows)):
        flow, last = flows[at], flows[at - 1]
        first_tick, last_tick = flow.start // TICK, flow.end // TICK
        is_same_row = at > 0 and (flow.dst_lo, flow.dst_hi, codes[at]) == (last.dst_lo, last.dst_hi, codes[at - 1])
        if not (is_same_row and first_tick == last.start // TICK and last_tick == last.end // TICK):
            host_bits = host_bits_at(level, flow.dst_hi, flow.dst_lo)
            hi, lo = prefix_of(flow.dst_hi, flow.dst_lo, host_bits)
            key = row_key(hi, lo, host_bits, codes[at])
            for look in range(_LOOKS):
                keys[runs, look] = mix(key ^ np.uint64(first_tick + look - 1 if look < _LOOKS - 1 else last_tick - 1))
            runs += 1
        ends[runs - 1] = at + 1
    return keys[:runs], ends[:runs]


@compiled(nogil=True)
def _of_the_busiest(noted: Any, slots: Any, ends: Any, wanted: Any, out: Any) -> None:
    """Fill in [wanted values, flows]."""
    start = 0
    for run in range(len(slots)):
        best = slots[run, 0]
        for look in range(_LOOKS):
            prefetch(noted, slots[min(run + AHEAD, len(slots) - 1), look])
            is_busier = noted[slots[run, look]]["values"][_SUSTAINED] > noted[best]["values"][_SUSTAINED]
            best = slots[run, look] if is_busier else best
        for row, value in enumerate(wanted):
            for at in range(np.uint64(start), np.uint64(ends[run])):
                out[row, at] = noted[best]["values"][value]
        start = ends[run]


@compiled(nogil=True)
def _members(chosen: Any, rows: int, of_flow: Any, activity: Any) -> tuple[Array, Array]:
    """The flows that sent packets to the `chosen` rows, and for each, its row's place among those."""
    numbers, places, count = np.full(rows, -1), np.empty(len(of_flow), np.int64), 0
    numbers[chosen] = np.arange(len(chosen))
    for at, row in enumerate(of_flow):
        places[count] = at
        count += (numbers[row] >= 0) & (activity[at].packets > 0)
    return places[:count], numbers[of_flow[places[:count]]]


@compiled(nogil=True)
def _write(noted: Any, slots: Any, tick: int, values: Any) -> None:
    """From [values, slots]."""
    for at, slot in enumerate(slots):
        if slot != NOWHERE:
            noted[slot].tick = tick
            for value in range(len(values)):
                noted[slot]["values"][value] = values[value, at]


class Contexts:
    """Unless it is `for_a_whole_file`, the oldest rows are the first to make way, and otherwise the quietest."""

    def __init__(self, for_a_whole_file: bool = False, most: int = MAX_ROWS) -> None:
        self._baselines, self._habits, self._table = Baselines(), Habits(), Table(_NOTED, most)
        self._worth = (lambda rows: rows["values"][:, _PACKETS]) if for_a_whole_file else (lambda rows: rows["tick"])

    def restart(self) -> None:
        self._baselines.restart()
        self._habits = Habits()

    def _store(self, keys: Array, tick: int, values: Array) -> None:
        slots = self._table.slots(mix(keys ^ np.uint64(tick)), admit=True)
        _write(self._table.rows, slots, tick, values)

    def _values(self, rows: Rows, at: Array, window: Window, baselines: Baselines) -> Array:
        """[values, rows]. Those of hosts come first in `at`."""
        is_host, rates = rows.level[at] == HOST, rows.rates.T.take(at, axis=0).T
        shape = Members(window, *_members(at[is_host], len(rows.code), rows.of_flow[HOST], window.activity))
        of_prefixes, total = rows.hosts[at[~is_host]], rows.total[at]
        packets, slot = np.maximum(rates[Measure.PACKETS], rows.steadied[Measure.PACKETS, at]), rows.slot[at]
        values = {
            "packets": packets,
            "sustained": baselines.sustained(slot)[Measure.PACKETS],
            "flows": rates[Measure.NEW],
            "surge": packets / (baselines.peaks(slot)[Measure.PACKETS] + 10) * (rows.history[at] > FIRST_LOOK),
            "senders": np.concatenate([shape.senders(), of_prefixes]),
            "size": rates[Measure.BYTES] / rates[Measure.PACKETS],
            "sizes": np.concatenate([shape.sizes(), of_prefixes * 0]),
            "answered": np.concatenate([shape.answered(), of_prefixes * 0]),
            "all_packets": np.maximum(rows.rates[Measure.PACKETS, total], packets),
            "connections": rows.steadied[Measure.PRODUCTIVE, total],
        }
        return np.array([values[name] for name in _OF_HOST], np.float32)

    def keep(self, rows: Rows, window: Window, baselines: Baselines, wanted: Array | bool = True) -> None:
        """From rows that have been made already."""
        is_busy = (rows.rates[Measure.PACKETS] >= MIN_PACKETS * 1e6 / TICK) & (rows.code != ALL_VECTORS)
        is_busy &= (rows.slot != NOWHERE) & (rows.samples >= 2) & wanted
        self._table.make_room(self._worth)
        if len(at := np.concatenate([np.flatnonzero(is_busy & (rows.level == level)) for level in (HOST, WIDE)])):
            self._store(rows.key[at], window.start // TICK, self._values(rows, at, window, baselines))

    def note(self, window: Window) -> None:
        self._baselines.advance(window.start)
        self._habits.clock = self._baselines.clock
        rows = rows_of(window, self._baselines, self._habits)
        self.keep(rows, window, self._baselines)
        if not window.is_overloaded:
            self._baselines.learn(rows.slot, rows.rates, rows.steadied, rows.history, on_trust=False)

    def follow(self, step: Step) -> None:
        if step.window:
            self.note(step.window)
        if step.paused:
            self.restart()

    def _busiest(self, flows: Array, codes: Array, level: int, names: Collection[str]) -> Array:
        keys, ends = _keys_around(flows, codes, level)
        slots, out = self._table.slots(keys.ravel()).reshape(keys.shape), np.empty((len(names), len(flows)), np.float32)
        _of_the_busiest(self._table.rows, slots, ends, np.array([_OF_HOST.index(name) for name in names]), out)
        return out

    def of(self, flows: Array, codes: Array) -> Columns:
        """Of rows of FLOW, or the meter's entries. An UNKNOWN code is a reply's.

        Zeros stand for fewer than five packets in half a second.
        """
        codes = np.where(codes == UNKNOWN, np.int32(Kind.ESTABLISHED), codes).astype(np.int32, copy=False)
        port, could_be_sampled = codes & 0xFFFF, "sampling" in (flows.dtype.names or ())
        values = {
            "kind": kinds_of(codes),
            "port": port * ((port == DNS) | (port == NTP) | (port == QUIC)),
            "sampling": np.maximum(flows["sampling"], 1) if could_be_sampled else np.ones(len(flows), np.float32),
            **dict(zip(_OF_HOST, self._busiest(flows, codes, HOST, _OF_HOST), strict=True)),
            **dict(zip(_OF_PREFIX, self._busiest(flows, codes, WIDE, _OF_PREFIX.values()), strict=True)),
        }
        return {name: values[name.removeprefix("context_")].astype(np.float32, copy=False) for name in CONTEXT}
