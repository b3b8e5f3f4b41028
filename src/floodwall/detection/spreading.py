"""Windows from conversations that have already ended. Each flow's packets are spread evenly over its life."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from floodwall.detection.classifying import LONGEST_HEADERS
from floodwall.detection.conversations import Conversations
from floodwall.detection.windows import ACTIVITY, GRACE, LONGEST_REQUEST, MIN_PACKETS, TICK, Step, Window, classify
from floodwall.records.flows import BACKWARD, FORWARD
from floodwall.records.schema import Array
from floodwall.support.compiling import compiled

MAX_SHARES = 1_000_000  # at once
MAX_LIFE = 7200 * 10**6  # of a longer flow, only this last part is judged
_SHARE = np.dtype([("tick", "i8"), ("which", "i8"), ("packets", "f8"), ("size", "f8"), ("moment", "f8")])


@compiled(nogil=True)
def _spread(parts: Any, since: int, until: int, out: Any) -> int:
    """What each part sends in each window from `since`. Return how many shares that is, or -1 if they do not fit."""
    count = 0
    for part in parts:
        way, kept = FORWARD if part.is_forward else BACKWARD, min(MAX_LIFE / max(part.end - part.start, 1), 1)
        start, packets = max(part.start, part.end - MAX_LIFE), np.ceil(part.packets[way] * kept)
        step = max(part.end - start, 1) / max(packets - 1, 1)
        sent = max(np.ceil((since - start) / step), 0.0)
        while sent < packets:
            time = start + np.int64(sent * step)
            if time >= until:
                break
            if count == len(out):
                return -1
            share, tick = out[count], max(time - since, 0) // TICK
            by_its_end = min(max(np.ceil((since + (tick + 1) * TICK - start) / step), sent + 1), packets)
            share.tick, share.which, share.packets = tick, part.which, (by_its_end - sent) * part.sampling
            share.size = share.packets * part.size[way] * kept / max(packets, 1)
            share.moment = start - since - tick * TICK + (sent + by_its_end - 1) / 2 * step
            count, sent = count + 1, by_its_end
    return count


@compiled(nogil=True)
def _gather(conversations: Any, shares: Any, start: int, places: Any) -> tuple[Array, Array]:
    """One window's flows and their activity. `places` is all zeros before and after."""
    activity, chosen, count = np.zeros(len(shares), ACTIVITY), np.empty(len(shares), np.int64), 0
    for share in shares:
        if not places[share.which]:
            chosen[count], places[share.which], count = share.which, count + 1, count + 1
        active = activity[places[share.which] - 1]
        active.packets += share.packets
        active.size += share.size
        active.moment += share.packets * share.moment
    flows = np.empty(count, conversations.dtype)
    for at in range(count):
        flows[at], places[chosen[at]] = conversations[chosen[at]], 0
        flow, active = flows[at], activity[at]
        classify(flow, active)
        active.moment /= max(active.packets, 1)
        # A flow does not say which of its packets had data. In a run of requests, about every other one has.
        asks = LONGEST_HEADERS * active.packets < active.size < LONGEST_REQUEST / 2 * active.packets
        active.requests, for_each = active.packets / 2 * asks, active.packets / max(flow.packets[FORWARD], 1)
        active.replies, active.reply_size = flow.packets[BACKWARD] * for_each, flow.size[BACKWARD] * for_each
        active.new, active.ended = flow.start >= start, flow.end < start + TICK
        active.served = active.new and active.got_data
    return flows, activity[:count]


def steps_of(found: Conversations, since: int, until: int, now: int | None = None) -> Iterator[Step]:
    shares = np.empty(max(MAX_SHARES, len(found.parts)), _SHARE)
    if (count := _spread(found.parts, since, until, shares)) < 0:
        del shares  # or each halving would hold one more
        middle = since + (until - since) // TICK // 2 * TICK
        for ends in ((since, middle), (middle, until)):
            yield from steps_of(found, *ends, now)
        return
    shares, places = shares[:count], np.zeros(len(found.rows), np.int32)
    if until - since > TICK:
        shares = shares.take(np.argsort(shares["tick"], kind="stable"))
    edges, running = (
        np.r_[np.flatnonzero(np.diff(shares["tick"], prepend=-1)), count],
        np.r_[0, shares["packets"].cumsum()],
    )
    for first, end in pairwise(edges.tolist()):
        start, window = since + int(shares["tick"][first]) * TICK, None
        if running[end] - running[first] >= MIN_PACKETS:
            rows, activity = _gather(found.rows, shares[first:end], start, places)
            window = Window(start, start + TICK + GRACE, rows, activity, is_spread=True, live_at=now)
        yield Step(start + TICK + GRACE, window)
