"""Windows from a file of finished records, which are in no useful order and carry no TCP flags."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from floodwall.errors import InputError
from floodwall.incidents.windows import GRACE, MAX_PACKETS, TICK, Step, Window
from floodwall.progress import say
from floodwall.traffic.context import Clock, addresses, require
from floodwall.traffic.flows import COMPLETE, HALF_OPEN, MIDSTREAM, SCRAP, UNSOLICITED
from floodwall.traffic.normalise import mix
from floodwall.traffic.packets import ACK, ENDPOINTS, SYN
from floodwall.traffic.reader import Batch
from floodwall.traffic.schema import CORE, TCP, UDP, Array, Columns

HEADERS = 40  # bytes a packet, which records leave out of their lengths

# As much of the meter's flow as the incident code reads, and the record itself.
RECORD = np.dtype(
    [
        *ENDPOINTS,
        *[("first_flags", "u1"), ("later_flags", "u1"), ("sequel", "?"), ("guessed", "?"), ("usable", "?")],
        *[("window", "i4"), ("start", "i8"), ("end", "i8"), ("packets", "i4", 2), ("len_max", "i4", 2)],
        ("written", "i8"),  # the start as the file has it
        ("core", "f4", len(CORE)),
    ]
)


def _as_flows(batch: Batch, clock: Clock) -> Array:
    require(batch, ("src_ip", "dst_ip", "time"), "detect")
    context, core = (
        batch.context,
        {name: np.nan_to_num(values) * batch.usable for name, values in batch.columns.items()},
    )
    flows, times = np.zeros(len(batch), RECORD), clock.microseconds(batch)
    for end in ("src", "dst"):
        flows[f"{end}_hi"], flows[f"{end}_lo"] = addresses(context[f"{end}_ip"])
    flows["protocol"] = np.where(core["fwd_window"] >= 0, TCP, UDP)
    for name in {"src_port", "dst_port", "protocol"} & set(context.columns):
        flows[name] = context[name].fill_null(0).to_numpy()
    flows["usable"] = batch.usable & times.is_not_null().to_numpy() & (flows["dst_hi"] | flows["dst_lo"] != 0)
    flows["start"], flows["window"] = times.fill_null(0).to_numpy(), core["fwd_window"]
    flows["written"], flows["end"] = flows["start"], flows["start"] + core["duration"].astype(np.int64)
    flows["core"] = np.column_stack([core[name] for name in CORE])
    for at, side in enumerate(("fwd", "bwd")):
        flows["packets"][:, at], flows["len_max"][:, at] = core[f"{side}_packets"].clip(0, 2e9), core[f"{side}_len_max"]

    # Floodwall's own records say how the handshake went. Otherwise, no payload either way suggests none.
    flows["guessed"] = "handshake" not in context.columns
    guess = np.where(flows["len_max"].any(axis=1), COMPLETE, HALF_OPEN)
    state = context["handshake"].fill_null(COMPLETE).to_numpy() if "handshake" in context.columns else guess
    flows["first_flags"] = np.select([state == UNSOLICITED, np.isin(state, (MIDSTREAM, SCRAP))], [SYN | ACK, ACK], SYN)
    flows["later_flags"], flows["sequel"] = ACK * (state == COMPLETE), state == SCRAP
    return flows


def _conversation(flows: Array) -> Array:
    """The same for both directions."""
    return sum(mix(mix(flows[f"{end}_lo"]) ^ flows[f"{end}_port"]) for end in ("src", "dst"))  # type: ignore[return-value]


@dataclass(frozen=True)
class Recorded:
    """A file's records, kept on disk."""

    flows: Array

    def chunks(self) -> Iterator[Array]:
        return (self.flows[at : at + MAX_PACKETS] for at in range(0, len(self.flows), MAX_PACKETS))

    def _window(self, start: int, rows: Array) -> Window:
        flows = self.flows.take(rows[:: len(rows) // MAX_PACKETS + 1])
        # A long flow's packets are spread over its life; only the first window's part is counted.
        part = TICK / np.maximum(flows["end"] - flows["start"], TICK)
        packets = np.maximum(flows["packets"][:, 0] * part, 1)
        size = packets * (flows["core"][:, CORE.index("fwd_len_mean")] + HEADERS)

        def core(picked: Array) -> Columns:
            return dict(zip(CORE, flows["core"][picked].T, strict=True))

        return Window(
            start, start + TICK + GRACE, flows, np.ones(len(flows), bool), packets, size, core, len(rows) / len(flows)
        )

    def steps(self) -> Iterator[Step]:
        rows = np.flatnonzero(self.flows["usable"])
        times = self.flows["start"][rows]
        rows, times = rows[order := np.argsort(times, kind="stable")], times[order]
        edges = np.flatnonzero(np.diff((times - times[0]) // TICK, prepend=-1, append=-1))
        for first, end in pairwise(edges.tolist()):
            start = int(times[first] - (times[first] - times[0]) % TICK)
            busy = end - first >= 10 or self.flows["packets"][rows[first:end], 0].sum() >= 500
            yield Step(start + TICK + GRACE, self._window(start, rows[first:end]) if busy else None)
        yield Step(int(times[-1]) + TICK + GRACE, paused=True)


def load_records(batches: Iterable[Batch], clock: Clock, name: str) -> Recorded:
    spoke, grain, usable = [np.empty(0, np.uint64)], 60_000_000, 0
    with tempfile.TemporaryFile() as spill:
        for batch in batches:
            flows = _as_flows(batch, clock)
            spoke.append(np.unique(_conversation(flows[flows["guessed"] & flows["len_max"].any(axis=1)])))
            grain = int(np.gcd.reduce(flows["start"][flows["usable"]], initial=grain))
            usable += int(flows["usable"].sum())
            flows.tofile(spill)
        if usable <= (rows := spill.tell() // RECORD.itemsize) / 2:
            raise InputError(
                f"{name}: only {usable:,} of {rows:,} rows are whole and have addresses and a time. "
                "`floodwall inspect` names the faults."
            )
        spill.flush()
        recorded = Recorded(np.memmap(spill, RECORD, "r+"))
    if usable < len(recorded.flows):
        say(
            f"{name}: {len(recorded.flows) - usable:,} rows are broken or lack an address or a time, and were left out."
        )
    if grain > TICK:
        say(f"{name} gives times only to {grain / 1e6:g} s, so rates are averages over that.")

    talked, rng = np.unique(np.concatenate(spoke)), np.random.default_rng(0)
    for flows in recorded.chunks():
        # An empty flow between ends that also exchanged data is a scrap of their closing handshake.
        if len(talked):
            keys = _conversation(flows)
            flows["later_flags"][
                flows["guessed"] & (talked.take(np.searchsorted(talked, keys), mode="clip") == keys)
            ] = ACK
        if grain > TICK:
            offset = rng.integers(grain, size=len(flows))
            flows["start"] += offset
            flows["end"] += offset
    return recorded
