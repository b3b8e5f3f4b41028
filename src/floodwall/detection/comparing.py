"""Setting a row beside its baseline, and beside all the traffic at its target."""

import numpy as np

from floodwall.detection.baselines import SETTLED, Baselines
from floodwall.detection.features import Features, Shape
from floodwall.detection.measures import Measure
from floodwall.detection.rows import Rows
from floodwall.detection.windows import Window
from floodwall.records.addresses import is_multicast
from floodwall.records.schema import Array
from floodwall.records.vectors import DNS, NTP, QUIC, kinds_of

KNOWN_BAD_WEIGHT = 3  # from senders known to be bad, this much less is enough


def _over(now: Array, usual: Array, least: float) -> Array:
    """`least` stands for whatever is too little to have been learned."""
    return now / (usual + least)


def features_of(
    rows: Rows, at: Array, shape: Shape, window: Window, baselines: Baselines, is_two_way: bool
) -> Features:
    """Of the rows `at`, whose shape is given."""
    slot, total, now = rows.slot[at], rows.total[at], rows.steadied[:, at]
    rates, peak, mean, recent = (
        rows.rates[:, at],
        baselines.peaks(slot),
        baselines.means(slot),
        baselines.recent(slot),
    )
    whole, whole_mean = rows.steadied[:, total], baselines.means(rows.slot[total])
    sustained, whole_sustained = (baselines.sustained(slots) for slots in (slot, rows.slot[total]))
    is_sampled = rates[Measure.SAMPLES] < rates[Measure.PACKETS]
    sure = np.where(is_sampled, np.maximum(1 - 2 / np.sqrt(np.maximum(rows.samples[at], 1)), 0), 1)
    sure = sure * np.where(shape.known_bad >= 0.5, KNOWN_BAD_WEIGHT, 1)
    # So few samples carry data that their count alone would often dip.
    productive = np.maximum(
        whole[Measure.PRODUCTIVE], is_sampled * baselines.recent(rows.slot[total])[Measure.PRODUCTIVE]
    )
    size, port = rates[Measure.BYTES] / rates[Measure.PACKETS], rows.code[at] & 0xFFFF
    usual_packets = np.maximum(mean[Measure.PACKETS], 1e-6)
    insistent = mean[Measure.INSISTENT_NEW] + mean[Measure.INSISTENT_REQUESTS]
    lasted = window.lasted(rates[Measure.MOMENTS] / rates[Measure.PACKETS])
    return Features(
        **vars(shape),
        kind=kinds_of(rows.code[at]),
        port=port * ((port == DNS) | (port == NTP) | (port == QUIC)),
        level=rows.level[at],
        is_multicast=is_multicast(rows.hi[at], rows.lo[at]),
        is_sampled=is_sampled,
        is_exported=np.full(len(at), window.is_spread),
        is_two_way=~is_sampled & is_two_way,
        history=np.minimum(rows.history[at], SETTLED),
        packets=now[Measure.PACKETS] * sure,
        burst=rates[Measure.PACKETS] * window.length / lasted,
        sustained=sustained[Measure.PACKETS] * sure,
        size=size,
        flows=rates[Measure.FLOWS],
        new=now[Measure.NEW] * sure,
        share=_over(now[Measure.PACKETS], whole[Measure.PACKETS], 1),
        over_packets=_over(now[Measure.PACKETS] * sure, peak[Measure.PACKETS], 10),
        over_bytes=_over(now[Measure.BYTES] * sure, peak[Measure.BYTES], 10_000),
        size_change=_over(size, mean[Measure.BYTES] / usual_packets, 1),
        senders_change=_over(now[Measure.SENDERS], mean[Measure.SENDERS], 0.1),
        usually_answered=mean[Measure.ANSWERED] / usual_packets,
        target_packets=whole_sustained[Measure.PACKETS],
        target_bits=8 * whole_sustained[Measure.BYTES],
        added=_over(whole[Measure.PACKETS] - whole_mean[Measure.PACKETS], now[Measure.PACKETS], 1),
        attempts=whole[Measure.ATTEMPTS],
        attempts_change=_over(whole[Measure.ATTEMPTS], whole_mean[Measure.ATTEMPTS], 10),
        productive=productive,
        productive_change=_over(productive + 10, whole_mean[Measure.PRODUCTIVE], 10),
        usually_productive=_over(whole_mean[Measure.PRODUCTIVE], whole_mean[Measure.ATTEMPTS], 10),
        starving=np.minimum(baselines.starving(rows.slot[total]), SETTLED),
        suspects=_over(rates[Measure.SUSPECTS], rates[Measure.FLOWS], 1),
        insistent_new=recent[Measure.INSISTENT_NEW] * sure,
        insistent_requests=recent[Measure.INSISTENT_REQUESTS] * sure,
        over_new=_over(recent[Measure.INSISTENT_NEW], peak[Measure.NEW], 10),
        over_requests=_over(recent[Measure.INSISTENT_REQUESTS], peak[Measure.REQUESTS], 10),
        usually_insistent=_over(insistent, mean[Measure.PRODUCTIVE] + mean[Measure.REQUESTS], 100),
        hoarded=now[Measure.HOARDED] * window.length / 1e6,
        over_hoarded=_over(now[Measure.HOARDED], peak[Measure.HOARDED], 10),
    )
