"""Windows from conversations that have already ended. Each flow's packets are spread evenly over its life."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from floodwall.detection.conversations import Conversations
from floodwall.detection.evidence import MIN_FLOWS, MIN_PACKETS
from floodwall.detection.windows import GRACE, TICK, Step, Window
from floodwall.records.flows import Flows
from floodwall.records.schema import CORE, Array, Columns
from floodwall.support.compiling import compiled

MAX_SHARES = 1_000_000  # at once
_SHARE = np.dtype([("tick", "i8"), ("row", "i8"), ("packets", "f8")])


@compiled(nogil=True)
def _spread(start: Any, end: Any, packets: Any, since: int, until: int, out: Any) -> int:
    """What each row sends in each window from `since`. Return how many shares that is, or -1 if they do not fit."""
    count = 0
    for row in range(len(start)):
        step = max(end[row] - start[row], 1) / max(packets[row] - 1, 1)
        sent = max(np.ceil((since - start[row]) / step), 0.0)
        while sent < packets[row]:
            time = start[row] + np.int64(sent * step)
            if time >= until:
                break
            if count == len(out):
                return -1
            tick = max(time - since, 0) // TICK
            by_its_end = min(max(np.ceil((since + (tick + 1) * TICK - start[row]) / step), sent + 1), packets[row])
            out[count].tick, out[count].row, out[count].packets = tick, row, by_its_end - sent
            count, sent = count + 1, by_its_end
    return count


def _records(core: Array, picked: Array) -> Columns:
    return dict(zip(CORE, core[picked].T, strict=True))


def steps_of(
    found: Conversations, rows: Flows, core: Array | None, since: int, until: int, now: int | None
) -> Iterator[Step]:
    """The windows that are worth a look. `rows` are the flows that were joined, and `core` any records of theirs."""
    shares = np.empty(max(MAX_SHARES, len(rows)), _SHARE)
    if (count := _spread(found.start, rows.end.copy(), found.packets, since, until, shares)) < 0:
        middle = since + (until - since) // TICK // 2 * TICK
        for ends in ((since, middle), (middle, until)):
            yield from steps_of(found, rows, core, *ends, now)
        return
    shares = shares[:count].take(np.argsort(shares["tick"][:count], kind="stable"))
    ticks, row = shares["tick"], shares["row"]
    packets = shares["packets"] * np.maximum(rows.sampling[row], 1)
    size = packets * (found.size / np.maximum(found.packets, 1))[row]
    edges = np.r_[np.flatnonzero(np.diff(ticks, prepend=-1)), count]
    for first, end in pairwise(edges.tolist()):
        if end - first < MIN_FLOWS and packets[first:end].sum() < MIN_PACKETS:
            continue
        start = since + int(ticks[first]) * TICK
        active, which = np.unique(found.which[row[first:end]], return_inverse=True)
        flows, records = found.flows.take(active), None if core is None else core[found.opening[active]]
        window = Window(
            start=start,
            judged=start + TICK + GRACE,
            flows=flows,
            new=flows.start >= start,
            is_spread=True,
            live_at=now,
            packets=np.bincount(which, packets[first:end]),
            size=np.bincount(which, size[first:end]),
            core=None if records is None else partial(_records, records),
        )
        yield Step(window.judged, window)
