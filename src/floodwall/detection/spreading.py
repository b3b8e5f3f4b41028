"""Windows from conversations that have already ended. Each flow's packets are spread evenly over its life."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from floodwall.detection.conversations import Conversations
from floodwall.detection.tables import grouped
from floodwall.detection.windows import GRACE, LONGEST_REQUEST, MIN_PACKETS, TICK, Step, Window
from floodwall.records.flows import BACKWARD, Flows
from floodwall.records.schema import Array
from floodwall.records.vectors import LONGEST_HEADERS, has_payload
from floodwall.support.compiling import compiled

MAX_SHARES = 1_000_000  # at once
_SHARE = np.dtype([("tick", "i8"), ("row", "i8"), ("packets", "f8"), ("moment", "f8")])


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
            out[count].moment = start[row] + (sent + by_its_end - 1) / 2 * step - since - tick * TICK
            count, sent = count + 1, by_its_end
    return count


def _window(found: Conversations, rows: Flows, shares: Array, start: int, now: int | None) -> Window:
    row = shares["row"]
    groups, sent = grouped(found.which[row]), shares["packets"] * np.maximum(rows.sampling[row], 1)
    flows = found.flows.take(found.which[row[groups.first]])
    packets, size = groups.sum(sent), groups.sum(sent * found.size[row] / np.maximum(found.packets[row], 1))
    new, (forward, backward) = flows.start >= start, flows.packets.T
    # A flow does not say which of its packets had data. In a run of requests, about every other one has.
    asks = (size > LONGEST_HEADERS * packets) & (size < LONGEST_REQUEST / 2 * packets)
    return Window(
        start=start,
        judged=start + TICK + GRACE,
        flows=flows,
        packets=packets,
        size=size,
        moment=groups.sum(sent * shares["moment"]) / np.maximum(packets, 1),
        requests=packets / 2 * asks,
        replies=packets * backward / np.maximum(forward, 1),
        reply_size=packets * flows.size[:, BACKWARD] / np.maximum(forward, 1),
        new=new,
        served=new & has_payload(flows)[:, BACKWARD],
        ended=flows.end < start + TICK,
        is_spread=True,
        live_at=now,
    )


def steps_of(found: Conversations, rows: Flows, since: int, until: int, now: int | None = None) -> Iterator[Step]:
    """`rows` are the flows that were joined."""
    shares = np.empty(max(MAX_SHARES, len(rows)), _SHARE)
    if (count := _spread(found.start, rows.end.copy(), found.packets, since, until, shares)) < 0:
        middle = since + (until - since) // TICK // 2 * TICK
        for ends in ((since, middle), (middle, until)):
            yield from steps_of(found, rows, *ends, now)
        return
    shares = shares[:count].take(np.argsort(shares["tick"][:count], kind="stable"))
    edges = np.r_[np.flatnonzero(np.diff(shares["tick"], prepend=-1)), count]
    running = np.r_[0, np.cumsum(shares["packets"] * np.maximum(rows.sampling[shares["row"]], 1))]
    for first, end in pairwise(edges.tolist()):
        start = since + int(shares["tick"][first]) * TICK
        is_worth_a_look = running[end] - running[first] >= MIN_PACKETS
        window = _window(found, rows, shares[first:end], start, now) if is_worth_a_look else None
        yield Step(start + TICK + GRACE, window)
