"""Windows from files of finished records, which are in no useful order."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from itertools import pairwise
from typing import IO

import numpy as np

from floodwall.detection.evidence import MIN_FLOWS, MIN_PACKETS
from floodwall.detection.windows import GRACE, MAX_PACKETS, TICK, Step, Window
from floodwall.records.columns import matrix
from floodwall.records.flows import FORWARD, UNKNOWN, Flows
from floodwall.records.hashing import among, mix
from floodwall.records.schema import CORE, Array, Columns
from floodwall.sources.tables.converting import flows_in
from floodwall.sources.tables.reader import Batch
from floodwall.sources.tables.times import Clock
from floodwall.support.errors import InputError
from floodwall.support.files import naming_a_full_disk
from floodwall.support.progress import say

CHUNK_ROWS, MAPPED_ROWS = 100_000, 2_000_000
UNUSABLE = 2**62  # as a time, which sorts last
HEADERS = 40  # bytes a packet, which records leave out of their lengths


class _Spill:
    """Flows and their records on disk, to be read back in any order."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def add(self, flows: Flows, core: Columns) -> None:
        columns = vars(flows) | {"core": np.nan_to_num(matrix(core, CORE))}
        self._layout = np.dtype([(name, values.dtype, values.shape[1:]) for name, values in columns.items()])
        with naming_a_full_disk(f"to {tempfile.gettempdir()}, which TMPDIR can change"):
            self._file.write(np.rec.fromarrays(list(columns.values()), self._layout).tobytes())
            self._file.flush()

    def read(self, rows: Array) -> tuple[Flows, Array]:
        """The flows, and their core as [rows, columns]."""
        found, parts = np.empty(len(rows), self._layout), rows // MAPPED_ROWS
        as_bytes = f"V{self._layout.itemsize}"  # far quicker to copy than field by field
        # A part of the file is mapped at a time, or all of it would end up counting as this process's memory.
        for part in np.unique(parts):
            mapped = np.asarray(np.memmap(self._file, as_bytes, "r"))
            found.view(as_bytes)[parts == part] = mapped.take(rows[parts == part])
        return Flows(**{field.name: found[field.name] for field in fields(Flows)}), found["core"]


def _conversations(flows: Flows) -> Array:
    """A key that is the same for both directions."""
    return mix(mix(flows.src_lo) ^ flows.src_port) + mix(mix(flows.dst_lo) ^ flows.dst_port)


class Recorded:
    """The records are kept on disk. Memory holds a few numbers for each."""

    def __init__(self, batches: Iterable[Batch], clock: Clock, name: str, scratch: IO[bytes]) -> None:
        self._spill, with_data, starts, sent = _Spill(scratch), [], [], []
        grain = 60_000_000  # of the file's times
        for batch in batches:
            flows, usable = flows_in(batch, clock)
            self._spill.add(flows, batch.columns)
            carried_data = (flows.handshake == UNKNOWN) & flows.longest_payload.any(axis=1)
            with_data.append(np.unique(_conversations(flows)[carried_data]))
            starts.append(np.where(usable, flows.start, UNUSABLE))
            sent.append(flows.packets[:, FORWARD].copy())
            grain = int(np.gcd.reduce(flows.start[usable], initial=grain))
        self._with_data = np.sort(np.concatenate(with_data))
        self._starts, self._sent = np.concatenate(starts), np.concatenate(sent)
        self._usable = self._starts != UNUSABLE
        rows, self.left_out = len(self._starts), int((~self._usable).sum())
        if self.left_out >= rows / 2:
            raise InputError(
                f"{name}: only {rows - self.left_out:,} of {rows:,} rows are whole and have addresses and a time. "
                "`floodwall inspect` names the faults."
            )
        if self.left_out:
            say(f"{name}: {self.left_out:,} rows are broken or lack an address or a time, and were left out.")
        if grain > TICK:
            say(f"{name} gives times only to {grain / 1e6:g} s, so rates are averages over that.")
            self._starts += np.random.default_rng(0).integers(grain, size=rows) * self._usable

    def _placed(self, flows: Flows, rows: Array) -> Flows:
        """At their times within the file's grain, and with what the rest of the file tells about them."""
        moved = (self._starts[rows] - flows.start) * self._usable[rows]
        # An empty flow between ends that also exchanged data is a scrap of their closing handshake.
        empty, sequel = (flows.handshake == UNKNOWN) & ~flows.longest_payload.any(axis=1), flows.sequel.copy()
        sequel[empty] = among(_conversations(flows)[empty], self._with_data)
        return replace(flows, start=flows.start + moved, end=flows.end + moved, sequel=sequel)

    def in_file_order(self) -> Iterator[tuple[Flows, Flows, Array]]:
        """The flows as written and as the windows had them, and whether each could be judged."""
        for first in range(0, len(self._starts), CHUNK_ROWS):
            rows = np.arange(first, min(first + CHUNK_ROWS, len(self._starts)))
            written, _ = self._spill.read(rows)
            yield written, self._placed(written, rows), self._usable[rows]

    def _window(self, start: int, rows: Array) -> Window | None:
        if len(rows) < MIN_FLOWS and self._sent[rows].sum() < MIN_PACKETS:
            return None
        kept = rows[:: len(rows) // MAX_PACKETS + 1]
        flows, core = self._spill.read(kept)
        # A long flow's packets are spread over its life; only the first window's part is counted.
        sent = flows.packets[:, FORWARD]
        packets = np.maximum(sent * (TICK / np.maximum(flows.end - flows.start, TICK)), 1)
        return Window(
            start=start,
            judged=start + TICK + GRACE,
            flows=self._placed(flows, kept),
            new=np.ones(len(kept), bool),
            packets=packets,
            size=packets * (flows.payload[:, FORWARD] / np.maximum(sent, 1) + HEADERS),
            core=lambda picked: dict(zip(CORE, core[picked].T, strict=True)),
            scale=len(rows) / len(kept),
        )

    def steps(self) -> Iterator[Step]:
        rows = np.argsort(self._starts, kind="stable")[: len(self._starts) - self.left_out]
        times = self._starts[rows]
        ticks = (times - times[0]) // TICK
        for first, end in pairwise([0, *np.flatnonzero(ticks[1:] != ticks[:-1]) + 1, len(rows)]):
            start = int(times[0] + ticks[first] * TICK)
            yield Step(start + TICK + GRACE, self._window(start, rows[first:end]))
        yield Step(int(times[-1]) + TICK + GRACE, paused=True)
