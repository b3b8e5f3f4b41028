"""One run over files or a pipe: any source in; events and verdicts out."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from floodwall.detection.arriving import Arriving
from floodwall.detection.cutting import Windows
from floodwall.detection.events import Event
from floodwall.detection.exporters import ExporterSettings
from floodwall.detection.feeds import Feeds
from floodwall.detection.flow_input import Arrived, FlowInput
from floodwall.detection.joining import Joining
from floodwall.detection.recorded import Recorded
from floodwall.detection.spill import Spill
from floodwall.detection.watch import Verdicts, Watch
from floodwall.detection.windows import TICK, Step
from floodwall.records.flows import Flows
from floodwall.records.schema import Array
from floodwall.sources.inputs import Reading, are_packets
from floodwall.sources.magic import share_of_exports
from floodwall.sources.packets.meter import Meter
from floodwall.sources.packets.metering import Packets
from floodwall.sources.packets.packet import Link
from floodwall.sources.packets.piped import with_silences
from floodwall.sources.readers import HERE, Readers
from floodwall.sources.streams import name_of
from floodwall.sources.tables.times import DateOrder
from floodwall.support.errors import InputError
from floodwall.support.parallel import read_ahead
from floodwall.support.progress import say, track

MANY_EXPORTS = 0.1


def _recorded_steps(packets: Packets, meter: Meter) -> Iterator[tuple[Step, Link]]:
    """Each with the link of the packets that led to it, however far the reading has got ahead of them."""
    link = Link()

    def chunks() -> Iterator[Array]:
        nonlocal link
        for chunk, its_link in track(read_ahead((chunk, packets.link) for chunk in packets), "Watching", "chunk"):
            link = its_link
            yield chunk

    for step in Windows(meter).run(chunks()):
        yield step, link


class Detection:
    """After `findings`, `left_out` says whether any of the input could not be judged.

    A daemon gives its `feeds`. A log on a pipe is then judged as it is written, and not like a file.
    """

    def __init__(
        self,
        watch: Watch,
        exporters: ExporterSettings,
        paths: Sequence[Path],
        reading: Reading | None,
        dates: DateOrder | None,
        feeds: Feeds | None = None,
        readers: Readers = HERE,
    ) -> None:
        self._watch, self._feeds = watch, feeds or Feeds()
        self._input: Packets | FlowInput
        if are_packets(paths, reading, readers):
            self._input = Packets(paths, reading != "outer-packets", self._feeds.pace, readers)
        else:
            self._input = FlowInput(
                paths, exporters, dates, pace=self._feeds.pace, follows_logs=bool(feeds), readers=readers
            )
            self._feeds.decoder = self._input.decoder
        watch.tracker.feeds = self._feeds if self._input.is_live else None
        self._usable: list[Array] = []
        self._joining = Joining(verdicts=False)
        self.left_out = False
        guessed = paths if isinstance(self._input, Packets) and not reading else []
        for path, share in zip(guessed, readers.answers(share_of_exports, guessed), strict=True):
            if share >= MANY_EXPORTS:
                say(f"{name_of(path)} has many export datagrams among its packets. `--as exports` reads their flows.")
                self.left_out = True

    def _arrivals(self, source: FlowInput, verdicts: bool) -> Iterator[Arrived]:
        for arrived in source:
            self._usable += [arrived.usable] * verdicts
            self._feeds.count += len(arrived.flows)
            yield arrived

    def _say_what_was_left_out(self, source: FlowInput) -> None:
        self.left_out = source.say_what_was_left_out()
        if (grain := self._joining.grain) > TICK:
            say(f"{source.name} gives times only to {grain / 1e6:g} s, so rates are averages over that.")

    def _live_flows(self, source: FlowInput, spill: Spill | None) -> Iterator[Step]:
        self._joining = (arriving := Arriving(spill)).joining
        yield from arriving.run(with_silences(self._feeds.noting(self._arrivals(source, bool(spill)))))
        self._say_what_was_left_out(source)

    def _recorded_flows(self, source: FlowInput, spill: Spill, verdicts: bool) -> Iterator[Step]:
        self._joining = (recorded := Recorded(spill, verdicts)).joining
        for arrived in track(read_ahead(self._arrivals(source, verdicts)), "Reading", "batch"):
            yield from recorded.add(*arrived)
        self._say_what_was_left_out(source)
        yield from recorded.finish()

    def _packet_steps(self, packets: Packets) -> Iterator[Step]:
        meter = Meter()
        steps: Iterator[tuple[Step, Link]]
        if packets.is_live:
            steps = ((step, packets.link) for step in Windows(meter).run(with_silences(self._feeds.noting(packets))))
        else:
            steps = read_ahead(_recorded_steps(packets, meter))
        for step, link in steps:
            self._watch.tracker.link, self._feeds.count = link, packets.count
            yield step
        packets.say_what_was_left_out(meter)
        self.left_out |= any(capture.notes for capture in packets.captures)

    def steps(self) -> Iterator[Step]:
        if isinstance(source := self._input, Packets):
            yield from self._packet_steps(source)
        elif source.is_live:
            yield from self._live_flows(source, None)
        else:
            with tempfile.TemporaryFile() as scratch:
                yield from read_ahead(self._recorded_flows(source, Spill(scratch), verdicts=False))

    def _with_verdicts(self, source: FlowInput) -> Iterator[Event | Verdicts]:
        with tempfile.TemporaryFile() as scratch:
            spill = Spill(scratch)
            live = self._live_flows(source, spill) if source.is_live else None
            for step in live or read_ahead(self._recorded_flows(source, spill, verdicts=True)):
                yield from self._watch.events(step)
            could_judge = np.concatenate(self._usable)
            for written, placed, codes in self._joining.in_input_order(spill):
                yield Verdicts(
                    written, self._watch.tracker.drop_reasons(Flows.from_rows(placed), codes), could_judge[: len(codes)]
                )
                could_judge = could_judge[len(codes) :]

    def findings(self, verdicts: bool) -> Iterator[Event | Verdicts]:
        """For all that can be read, even if the rest is damaged."""
        if verdicts and isinstance(self._input, FlowInput):
            return self._with_verdicts(self._input)
        return self._watch.run(self.steps(), verdicts)

    def require_all_read(self) -> None:
        if not (packets := self._input if isinstance(self._input, Packets) else self._input.captures):
            return
        packets.require_undamaged()
        for name in (capture.name for capture in packets.captures if capture.left_unread):
            raise InputError(f"Part of {name} cannot be read, so a flood may be in it. The reason is above.")
