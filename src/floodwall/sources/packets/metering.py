"""Captures as one stream of packets, and as records."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from floodwall.records.schema import Array
from floodwall.sources.packets.captures import Capture, Chunk
from floodwall.sources.packets.frames import TAGS
from floodwall.sources.packets.meter import Meter
from floodwall.sources.packets.pace import Pace
from floodwall.sources.packets.packet import Link
from floodwall.sources.readers import HERE, Readers
from floodwall.sources.streams import is_pipe, name_of, opened
from floodwall.support.errors import InputError
from floodwall.support.progress import say

MAX_TAGS = 3  # of one kind, that a filter steps over


def _first_time(path: Path) -> int:
    with opened(path) as stream:
        return next((int(packets["time"][0]) for packets in Capture(stream, name_of(path))), 0)


class Tally(NamedTuple):
    """What a capture that is open on another machine has come to so far."""

    name: str
    packets: int
    notes: list[str]
    damaged: bool
    left_unread: bool
    wrapped: Array


def _read(inside_mirrors: bool, payloads: bool, path: Path, name: str) -> Iterator[tuple[Any, Capture]]:
    """Each chunk with its capture, which also comes alone before the first and after the last."""
    with opened(path) as stream:
        yield None, (capture := Capture(stream, name, inside_mirrors))
        yield from ((chunk, capture) for chunk in (capture.with_payloads() if payloads else capture))
        yield None, capture


def _read_elsewhere(inside_mirrors: bool, payloads: bool, path: Path, name: str) -> Iterator[tuple[Any, Tally]]:
    for chunk, capture in _read(inside_mirrors, payloads, path, name):
        yield chunk, Tally(*(getattr(capture, field) for field in Tally._fields))


class Packets:
    """Several captures read as one, so that a flow or a flood goes on across tcpdump's rotated files."""

    def __init__(
        self, paths: Sequence[Path], inside_mirrors: bool = True, pace: Pace | None = None, readers: Readers = HERE
    ) -> None:
        self._paths, self._inside_mirrors, self._pace, self._readers = paths, inside_mirrors, pace, readers
        self.is_live = any(map(is_pipe, paths))
        if not self.is_live and len(paths) > 1:
            # By time, since edge.pcap10 sorts before edge.pcap2, and a ring of files may begin anywhere.
            first_times = dict(zip(paths, readers.answers(_first_time, paths), strict=True))
            self._paths = sorted(paths, key=first_times.__getitem__)
        self.captures: list[Capture | Tally] = []

    def __iter__(self) -> Iterator[Array]:
        return self._chunks(payloads=False)

    def with_payloads(self) -> Iterator[Chunk]:
        return self._chunks(payloads=True)

    def _chunks(self, payloads: bool) -> Iterator[Any]:
        read: Callable[..., Iterator[tuple[Any, Capture | Tally]]] = _read_elsewhere if self._readers.cluster else _read
        for file in self._readers.streams(partial(read, self._inside_mirrors, payloads), self._paths):
            place = len(self.captures)
            for chunk, capture in file:
                self.captures[place:] = [capture]
                if chunk is None:
                    continue
                if self._pace and self.is_live:
                    self._pace.steady(chunk.packets if payloads else chunk)
                yield chunk
        if not self.count:
            notes = "; ".join(capture.notes) or "it has only a header"
            raise InputError(
                f"{capture.name} holds no usable packet ({notes}). "
                "Floodwall reads IPv4 and IPv6 on Ethernet, Linux cooked, raw IP and loopback links."
            )

    @property
    def count(self) -> int:
        return sum(capture.packets for capture in self.captures)

    @property
    def link(self) -> Link:
        """Of the capture that is being read."""
        *counts, is_mirrored = self.captures[-1].wrapped.tolist() if self.captures else [0]
        tags = (tag for tag, count in zip(TAGS, counts, strict=False) for _ in range(min(count, MAX_TAGS)))
        return Link(tuple(tags), bool(is_mirrored))

    def say_what_was_left_out(self, meter: Meter | None = None) -> None:
        for capture in self.captures:
            if capture.notes:
                say(f"{capture.name}: {'; '.join(capture.notes)}.")
        if meter and meter.evicted:
            say(f"A full table cut {meter.evicted:,} flows short.")

    def require_undamaged(self) -> None:
        for capture in self.captures:
            if capture.damaged:
                raise InputError(
                    f"{capture.name} is damaged after {capture.packets:,} packets, and the rest of it was not read. "
                    "If it was joined from several files, give those by name. Otherwise copy it again."
                )
