"""One run of `floodwall detect` or `learn`: any source in; events and verdicts out."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from floodwall.detection.cutting import Windows
from floodwall.detection.events import Event
from floodwall.detection.exporters import ExporterSettings
from floodwall.detection.flow_input import FlowInput
from floodwall.detection.recorded import Recorded
from floodwall.detection.spill import Spill
from floodwall.detection.watch import Verdicts, Watch
from floodwall.detection.windows import TICK, Step
from floodwall.records.schema import Array
from floodwall.sources.inputs import Reading, are_packets
from floodwall.sources.magic import share_of_exports
from floodwall.sources.packets.meter import Meter
from floodwall.sources.packets.metering import Packets
from floodwall.sources.packets.piped import with_silences
from floodwall.sources.streams import name_of
from floodwall.sources.tables.times import DateOrder
from floodwall.support.errors import InputError
from floodwall.support.parallel import read_ahead
from floodwall.support.progress import say, track

MANY_EXPORTS = 0.1


class Detection:
    """After `findings`, `left_out` says whether any of the input could not be judged."""

    def __init__(
        self,
        watch: Watch,
        exporters: ExporterSettings,
        paths: Sequence[Path],
        reading: Reading | None,
        dates: DateOrder | None,
    ) -> None:
        self._watch = watch
        self._input: Packets | FlowInput
        if are_packets(paths, reading):
            self._input = Packets(paths, inside_mirrors=reading != "outer-packets")
        else:
            self._input = FlowInput(paths, exporters, dates)
        self.left_out = False
        for path in paths if isinstance(self._input, Packets) and not reading else ():
            if share_of_exports(path) >= MANY_EXPORTS:
                say(f"{name_of(path)} has many export datagrams among its packets. `--as exports` reads their flows.")
                self.left_out = True

    def _from_flows(self, source: FlowInput, verdicts: bool) -> Iterator[Event | Verdicts]:
        usable: list[Array] = []

        def steps() -> Iterator[Step]:
            for arrived in with_silences(source) if source.is_live else track(read_ahead(source), "Reading", "batch"):
                if isinstance(arrived, float):
                    yield from recorded.after_silence(arrived)
                else:
                    usable.extend([arrived.usable] * verdicts)
                    yield from recorded.add(*arrived)
            self.left_out = source.say_what_was_left_out()
            if recorded.grain > TICK:
                say(f"{source.name} gives times only to {recorded.grain / 1e6:g} s, so rates are averages over that.")
            yield from recorded.finish()

        with tempfile.TemporaryFile() as scratch:
            recorded = Recorded(Spill(scratch), source.is_live, verdicts)
            for step in steps() if source.is_live else read_ahead(steps()):
                yield from self._watch.events(step)
                if not verdicts:
                    self._watch.tracker.forget_before(step.clock)
            if verdicts:
                could_judge = np.concatenate(usable)
                for written, placed, codes in recorded.in_input_order():
                    yield Verdicts(written, self._watch.tracker.drop_reasons(placed, codes), could_judge[: len(codes)])
                    could_judge = could_judge[len(codes) :]

    def _from_packets(self, packets: Packets, verdicts: bool) -> Iterator[Event | Verdicts]:
        meter = Meter()
        if packets.is_live:
            steps = Windows(meter).run(with_silences(packets))
        else:
            steps = read_ahead(Windows(meter).run(track(packets, "Watching", "chunk")))
        yield from self._watch.run(steps, verdicts)
        packets.say_what_was_left_out(meter)
        self.left_out |= any(capture.notes for capture in packets.captures)

    def findings(self, verdicts: bool) -> Iterator[Event | Verdicts]:
        """For all that can be read, even if the rest is damaged."""
        if isinstance(self._input, Packets):
            return self._from_packets(self._input, verdicts)
        return self._from_flows(self._input, verdicts)

    def require_all_read(self) -> None:
        if not (packets := self._input if isinstance(self._input, Packets) else self._input.captures):
            return
        packets.require_undamaged()
        for name in (capture.name for capture in packets.captures if capture.left_unread):
            raise InputError(f"Part of {name} cannot be read, so a flood may be in it. The reason is above.")
