"""Windows from a file of finished records, which are in no useful order and carry no TCP flags."""

import tempfile
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import IO

import numpy as np

from floodwall.errors import InputError
from floodwall.files import naming_a_full_disk
from floodwall.incidents.evidence import MIN_FLOWS, MIN_PACKETS
from floodwall.incidents.windows import GRACE, MAX_PACKETS, TICK, Step, Window
from floodwall.progress import say
from floodwall.traffic.context import Clock, addresses, require
from floodwall.traffic.flows import COMPLETE, HALF_OPEN, MIDSTREAM, SCRAP, UNSOLICITED
from floodwall.traffic.hashing import among, mix
from floodwall.traffic.packets import ACK, ENDPOINTS, SYN
from floodwall.traffic.reader import Batch
from floodwall.traffic.schema import CORE, TCP, UDP, Array, Columns

CHUNK_ROWS, MAPPED_ROWS = 100_000, 2_000_000
UNUSABLE = 2**62  # as a time, which sorts last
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


class Recorded:
    """A file's records, kept on disk. Memory holds a few numbers for each."""

    def __init__(self, batches: Iterable[Batch], clock: Clock, name: str, spill: IO[bytes]) -> None:
        self._spill, spoke, starts, sent = spill, [], [], []
        self._grain = 60_000_000  # of the file's times
        for batch in batches:
            flows = _as_flows(batch, clock)
            spoke.append(np.unique(_conversation(flows)[flows["guessed"] & flows["len_max"].any(axis=1)]))
            starts.append(np.where(flows["usable"], flows["start"], UNUSABLE))
            sent.append(flows["packets"][:, 0].copy())
            self._grain = int(np.gcd.reduce(flows["start"][flows["usable"]], initial=self._grain))
            with naming_a_full_disk(f"to {tempfile.gettempdir()}, which TMPDIR can change"):
                spill.write(flows.tobytes())
                spill.flush()
        self._talked, self._starts = np.sort(np.concatenate(spoke)), np.concatenate(starts)
        self._sent = np.concatenate(sent)
        rows, self._usable = len(self._starts), int((usable := self._starts != UNUSABLE).sum())
        if self._usable <= rows / 2:
            raise InputError(
                f"{name}: only {self._usable:,} of {rows:,} rows are whole and have addresses and a time. "
                "`floodwall inspect` names the faults."
            )
        self.left_out = rows - self._usable
        if self.left_out:
            say(f"{name}: {self.left_out:,} rows are broken or lack an address or a time, and were left out.")
        if self._grain > TICK:
            say(f"{name} gives times only to {self._grain / 1e6:g} s, so rates are averages over that.")
            self._starts += np.random.default_rng(0).integers(self._grain, size=rows) * usable

    def _read(self, rows: Array) -> Array:
        # A part of the file is mapped at a time, or all of it would end up counting as this process's memory.
        flows, parts = np.empty(len(rows), RECORD), rows // MAPPED_ROWS
        for part in np.unique(parts):
            mapped = np.asarray(np.memmap(self._spill, whole := f"V{RECORD.itemsize}", "r"))
            flows.view(whole)[parts == part] = mapped.take(rows[parts == part])  # far quicker than field by field
        moved = (self._starts[rows] - flows["start"]) * flows["usable"]
        flows["start"] += moved
        flows["end"] += moved
        # An empty flow between ends that also exchanged data is a scrap of their closing handshake.
        empty = np.flatnonzero(flows["guessed"] & (flows["later_flags"] == 0))
        flows["later_flags"][empty[among(_conversation(flows)[empty], self._talked)]] = ACK
        return flows

    def chunks(self) -> Iterator[Array]:
        """In the file's own order."""
        rows = len(self._starts)
        return (self._read(np.arange(at, min(at + CHUNK_ROWS, rows))) for at in range(0, rows, CHUNK_ROWS))

    def _window(self, start: int, rows: Array) -> Window | None:
        if len(rows) < MIN_FLOWS and self._sent[rows].sum() < MIN_PACKETS:
            return None
        flows = self._read(rows[:: len(rows) // MAX_PACKETS + 1])
        # A long flow's packets are spread over its life; only the first window's part is counted.
        part = TICK / np.maximum(flows["end"] - flows["start"], TICK)
        packets = np.maximum(flows["packets"][:, 0] * part, 1)
        size = packets * (flows["core"][:, CORE.index("fwd_len_mean")] + HEADERS)

        def core(picked: Array) -> Columns:
            return dict(zip(CORE, flows["core"][picked].T, strict=True))

        new = np.ones(len(flows), bool)
        return Window(start, start + TICK + GRACE, flows, new, packets, size, core, len(rows) / len(flows))

    def steps(self) -> Iterator[Step]:
        rows = np.argsort(self._starts, kind="stable")[: self._usable]
        times = self._starts[rows]
        ticks = (times - times[0]) // TICK
        for first, end in pairwise([0, *np.flatnonzero(ticks[1:] != ticks[:-1]) + 1, len(rows)]):
            start = int(times[0] + ticks[first] * TICK)
            yield Step(start + TICK + GRACE, self._window(start, rows[first:end]))
        yield Step(int(times[-1]) + TICK + GRACE, paused=True)
