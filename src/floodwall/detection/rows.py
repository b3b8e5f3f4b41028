"""A window's flows, summed into rows: one for each vector at each host and prefix, and one for all vectors there."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from floodwall.detection.baselines import RECENT, Baselines
from floodwall.detection.habits import Habits
from floodwall.detection.measures import REMEMBERED, Measure, measures_of
from floodwall.detection.tables import grouped
from floodwall.detection.windows import MIN_PACKETS, Window
from floodwall.records.addresses import address_keys, is_v4, without_last_bits
from floodwall.records.hashing import mix
from floodwall.records.schema import Array
from floodwall.support.compiling import compiled

HOST, NARROW, WIDE = range(3)  # the levels of a target
HOST_BITS = np.array([[0, 64, 80], [0, 8, 16]])  # at each level: a /64 and a /48; and in IPv4, a /24 and a /16
ALL_VECTORS = 1 << 30  # in place of a vector's code
ENOUGH_SAMPLES = 30  # in a window; with fewer, the last seconds are taken together


@compiled(nogil=True)
def _add(sums: Any, rows: Any, values: Any, counts: Any) -> None:
    for measure in range(len(values)):
        for at, row in enumerate(rows):
            sums[measure, row] += values[measure, at] * counts[at]


def effective_number(squares: Array, total: Array) -> Array:
    """How many equal parts would be as concentrated. One heavy sender among many light ones counts as about one."""
    return total**2 / np.maximum(squares, 1e-9)


@dataclass(frozen=True)
class Rows:
    hi: Array
    lo: Array
    level: Array
    host_bits: Array
    code: Array
    hosts: Array  # their effective number, in the row of a vector at a prefix
    total: Array  # the row of all vectors at the same target
    slot: Array  # in the baselines
    history: Array  # seconds for which its network has been watched
    rates: Array  # [measures, rows], a second
    steadied: Array  # the same, but over the last seconds where samples are few
    samples: Array  # on which those rest
    of_flow: Array  # [levels, flows]: the row that each flow is in, or -1
    measures: Array  # [measures, flows]


def row_keys(hi: Array, lo: Array, host_bits: Array | int, codes: Array | int) -> Array:
    return mix(
        address_keys(hi, lo) ^ (np.asarray(host_bits, np.uint64) << np.uint64(32) | np.asarray(codes, np.uint64))
    )


def rows_of(window: Window, codes: Array, baselines: Baselines, habits: Habits) -> Rows:
    """This also moves the short averages of the baselines."""
    flows = window.flows
    keys = row_keys(*flows.destinations, 0, codes)
    hosts, pairs = grouped(keys), address_keys(flows.src_hi ^ address_keys(*flows.destinations), flows.src_lo)
    senders = grouped(pairs ^ codes.astype(np.uint64))
    measures = measures_of(window, codes, pairs, habits)
    at_hosts = np.zeros((len(Measure), len(hosts.first)))
    _add(at_hosts, hosts.which, measures, np.ones(len(keys), bool))
    squares = np.bincount(hosts.which[senders.first], senders.sum(window.packets) ** 2, len(hosts.first))
    at_hosts[Measure.SENDERS] = effective_number(squares, at_hosts[Measure.PACKETS])

    # Each vector at each host adds to six rows: at three levels, by itself and with the other vectors.
    host_hi, host_lo, count = flows.dst_hi[hosts.first], flows.dst_lo[hosts.first], len(hosts.first)
    level = np.repeat([HOST, NARROW, WIDE] * 2, count)
    host_bits = HOST_BITS[np.tile(is_v4(host_hi, host_lo), 6).astype(int), level]
    hi, lo = without_last_bits(np.tile(host_hi, 6), np.tile(host_lo, 6), host_bits)
    code = np.concatenate([np.tile(codes[hosts.first], 3), np.full(3 * count, ALL_VECTORS)])
    rows = grouped(all_keys := row_keys(hi, lo, host_bits, code))
    six, first = rows.which.reshape(6, count), rows.first
    # A host that is under attack by itself must not make its prefix seem so, or hide a flood on the rest of it.
    is_free = ~baselines.is_attacked(baselines.table.slots(keys[hosts.first]))
    sums, free_packets = np.zeros((len(Measure), len(first))), at_hosts[Measure.PACKETS] * is_free
    for at, into in enumerate(six):
        _add(sums, into, at_hosts, is_free | (at % 3 == HOST))

    is_admitted = (sums[Measure.PACKETS] >= MIN_PACKETS) & (sums[Measure.SAMPLES] >= 2)
    is_admitted[six[3 + WIDE]] = True  # these say since when a network has been watched
    slot = baselines.slots(all_keys[first], is_admitted)
    rates, samples = sums * (1e6 / window.length), sums[Measure.SAMPLES]
    baselines.follow(slot, rates)
    steadied = rates[:REMEMBERED]
    if window.is_sampled:
        recent = baselines.recent(slot)
        are_few = (samples < ENOUGH_SAMPLES) & (samples < sums[Measure.PACKETS])
        steadied = np.where(are_few, recent, steadied)
        samples = np.where(are_few, recent[Measure.SAMPLES] * RECENT, samples)
    of_flow = six[:3, hosts.which]
    of_flow[NARROW:, ~is_free[hosts.which]] = -1
    return Rows(
        hi=hi[first],
        lo=lo[first],
        level=level[first],
        host_bits=host_bits[first],
        code=code[first],
        hosts=effective_number(np.bincount(rows.which, np.tile(free_packets**2, 6)), sums[Measure.PACKETS]),
        total=six[3 + level[first], first % count],
        slot=slot,
        history=baselines.history(slot[six[3 + WIDE, first % count]]),
        rates=rates,
        steadied=steadied,
        samples=samples,
        of_flow=of_flow,
        measures=measures,
    )
