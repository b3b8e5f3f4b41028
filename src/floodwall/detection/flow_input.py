"""Record files, logs and exports, as the flows that detection reads."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from floodwall.detection.exporters import AppliedScales, ExporterSettings, unstated_rates
from floodwall.records.flows import Flows
from floodwall.records.schema import Array
from floodwall.sources.exports.decoder import OLDEST_LIVE, Decoder
from floodwall.sources.exports.files import flows_in_captures
from floodwall.sources.exports.health import Health
from floodwall.sources.magic import is_capture
from floodwall.sources.packets.metering import Packets
from floodwall.sources.packets.pace import Pace
from floodwall.sources.readers import HERE, Readers
from floodwall.sources.streams import name_of
from floodwall.sources.tables.converting import flows_in
from floodwall.sources.tables.following import followed_batches, is_lines
from floodwall.sources.tables.reader import read_batches
from floodwall.sources.tables.times import ASK_FOR_DATES, Clock, DateOrder
from floodwall.support.clock import NEWEST, is_recent, steady, stepped
from floodwall.support.errors import InputError
from floodwall.support.progress import say


class Arrived(NamedTuple):
    flows: Flows
    usable: Array
    least_grain: int = 1  # microseconds, within which their times say nothing


def _kept_to_the_present(flows: Flows, usable: Array, pace: Pace) -> Flows:
    """Once a log has proved live, a flow with an unbelievable time is placed by its arrival."""
    ends = flows.end - round(stepped() * 1e6)
    pace.is_live |= is_recent(float(np.median(ends[usable])) / 1e6)
    if not pace.is_live:
        return flows
    now = round(steady() * 1e6)
    ends = np.where((ends > now + NEWEST * 10**6) | (ends < now - OLDEST_LIVE), now, ends)
    return replace(flows, start=flows.start + ends - flows.end, end=ends)


class _Part(NamedTuple):
    """What one batch of a table gave."""

    name: str
    health: Health | None  # of its file, so far
    arrived: Arrived | None = None
    broken: int = 0
    unstated: int = 0


def _read_table(
    settings: ExporterSettings, dates: DateOrder | None, is_quiet: bool, follows: bool, path: Path, name: str
) -> Iterator[_Part]:
    """All the work on a file that needs no other file."""
    clock, scales = Clock(dates, ASK_FOR_DATES), AppliedScales()
    for batch in followed_batches(path) if follows else read_batches(path, is_quiet=is_quiet, name=name):
        health, dialect = batch.table.health, batch.dialect
        if not len(batch):
            yield _Part(batch.name, health)
            continue
        flows, usable = flows_in(batch, clock)
        is_empty = ~flows.has_traffic & batch.table.is_whole if dialect.meter == "export" else False
        broken = int((~usable & ~is_empty).sum())
        if dialect.name == "nfdump":
            flows = scales.undone(flows)
        flows = settings.with_rates(flows)
        # AWS stamps a flow with the minute in which it was counted.
        arrived = Arrived(flows, usable, 60 * 10**6 if dialect.name == "aws-vpc" else 1)
        yield _Part(batch.name, health, arrived, broken, unstated_rates(flows, dialect.name, health))
    if scales.found and not is_quiet:
        say(f"{name} looks sampled at 1 in {max(scales.found.values()):,} and scaled, and is read so.")


class FlowInput:
    """Iterate, and then ask what was left out."""

    def __init__(
        self,
        paths: Sequence[Path],
        settings: ExporterSettings,
        dates: DateOrder | None,
        is_quiet: bool = False,
        pace: Pace | None = None,
        follows_logs: bool = False,
        readers: Readers = HERE,
    ) -> None:
        self._is_quiet, self._pace, self._readers = is_quiet, pace, readers
        self._tables, self._settings, self._dates = [path for path in paths if not is_capture(path)], settings, dates
        captures = [path for path in paths if path not in self._tables]
        self.captures = Packets(captures, inside_mirrors=False, pace=pace, readers=readers) if captures else None
        self._follows = follows_logs and bool(self._tables) and is_lines(self._tables[0])
        self.is_live = self._follows or bool(self.captures and self.captures.is_live)
        self.decoder = Decoder(self.is_live)
        self.name = name_of(paths[0]) if len(paths) == 1 else "The input"
        self._healths: dict[str, Health] = {}  # of the tables, by name
        self._rows = self._broken = self._usable = self._unstated = self._disbelieved = 0

    def _from_captures(self, captures: Packets) -> Iterator[Arrived]:
        for flows in map(self._settings.with_rates, flows_in_captures(captures, self.decoder, self.name)):
            self._unstated += int((flows.sampling == 0).sum())
            yield Arrived(flows, flows.has_traffic & flows.has_destination)

    def _from_tables(self) -> Iterator[Arrived]:
        read = partial(_read_table, self._settings, self._dates, self._is_quiet, self._follows)
        for part in chain.from_iterable(self._readers.streams(read, self._tables)):
            if part.health:
                self._healths[part.name] = part.health
            self._broken += part.broken
            self._unstated += part.unstated
            if not (arrived := part.arrived):
                continue
            if self._follows and self._pace and arrived.usable.any():
                arrived = arrived._replace(flows=_kept_to_the_present(arrived.flows, arrived.usable, self._pace))
            yield arrived

    def __iter__(self) -> Iterator[Arrived]:
        from_captures = self._from_captures(self.captures) if self.captures else ()
        for flows, usable, grain in chain(from_captures, self._from_tables()):
            believed = self._settings.believes(flows)
            self._disbelieved += int((usable & ~believed).sum())
            self._rows, self._usable = self._rows + len(flows), self._usable + int((usable & believed).sum())
            yield Arrived(flows, usable & believed, grain)

    def say_what_was_left_out(self) -> bool:
        """And return whether that could hold a flood. With too little left, it is an error."""
        if self._disbelieved:
            say(f"{self.name}: {self._disbelieved:,} flows are from routers that exports.exporters does not name.")
        if self._broken >= self._usable:
            raise InputError(
                f"{self.name}: only {self._usable:,} of {self._rows:,} rows are whole and have traffic, addresses and "
                "a time. `floodwall inspect` names the faults."
            )
        if self._broken:
            say(f"{self.name}: {self._broken:,} rows are broken or lack an address or a time, and were left out.")
        if self._unstated:
            say(f"{self.name}: {self._unstated:,} flows state no sampling rate, and count as unsampled.")
        captures = self.captures.captures if self.captures else []
        notes = [one.notes for one in (self.decoder.health, *self._healths.values(), *captures)]
        return bool(self._broken or any(notes))
