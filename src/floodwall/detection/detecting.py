"""One run of `floodwall detect`: captures, a pipe or record files in; events and verdicts out."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from floodwall.detection.events import Event
from floodwall.detection.lists import Lists
from floodwall.detection.recorded import Recorded
from floodwall.detection.watch import Verdicts, Watch
from floodwall.detection.windows import Windows
from floodwall.runtime.bundle import Bundle
from floodwall.runtime.scorer import check_meter
from floodwall.sources.magic import is_capture
from floodwall.sources.packets.meter import Meter
from floodwall.sources.packets.metering import Packets
from floodwall.sources.packets.piped import with_silences
from floodwall.sources.streams import name_of
from floodwall.sources.tables.reader import Batch, read_records
from floodwall.sources.tables.times import Clock, DateOrder
from floodwall.support.errors import InputError
from floodwall.support.parallel import read_ahead
from floodwall.support.progress import track
from floodwall.workspace.folder import Workspace


def _are_captures(paths: Sequence[Path]) -> bool:
    by_kind = {is_capture(path): path for path in paths}
    if len(by_kind) > 1:
        raise InputError(f"{by_kind[True]} is a capture and {by_kind[False]} is not. Give one kind at a time.")
    return True in by_kind


class Detection:
    """After `findings`, `left_out` says whether any of the input could not be judged."""

    def __init__(self, workspace: Workspace, bundle: Bundle, paths: Sequence[Path], dates: DateOrder | None) -> None:
        self._bundle, self._paths, self._dates = bundle, paths, dates
        self._watch = Watch(bundle, workspace.params.detect.hold_seconds, Lists.of(workspace))
        self._packets = Packets(paths) if _are_captures(paths) else None
        self.left_out = False

    def _batches(self) -> Iterator[Batch]:
        for path in self._paths:
            for batch in track(read_ahead(read_records(path)), "Reading", "batch"):
                check_meter(self._bundle, batch)
                yield batch

    def _from_records(self, verdicts: bool) -> Iterator[Event | Verdicts]:
        name = name_of(self._paths[0]) if len(self._paths) == 1 else "The input"
        clock = Clock(self._dates, "Say which with --dates day-first or --dates month-first.")
        with tempfile.TemporaryFile() as spill:
            recorded = Recorded(self._batches(), clock, name, spill)
            self.left_out = recorded.left_out > 0
            for step in track(read_ahead(recorded.steps()), "Watching", "window"):
                yield from self._watch.events(step)
            for written, placed, usable in recorded.in_file_order() if verdicts else ():
                yield Verdicts(written, self._watch.tracker.drop_reasons(placed), usable)

    def _from_packets(self, packets: Packets, verdicts: bool) -> Iterator[Event | Verdicts]:
        meter = Meter()
        if packets.is_live:
            steps = Windows(meter).run(with_silences(packets))
        else:
            steps = read_ahead(Windows(meter).run(track(packets, "Watching", "chunk")))
        yield from self._watch.run(steps, verdicts)
        packets.say_what_was_left_out(meter)
        self.left_out = any(capture.notes for capture in packets.captures)

    def findings(self, verdicts: bool) -> Iterator[Event | Verdicts]:
        """For all that can be read, even if the rest is damaged."""
        return self._from_packets(self._packets, verdicts) if self._packets else self._from_records(verdicts)

    def require_all_read(self) -> None:
        if not self._packets:
            return
        self._packets.require_undamaged()
        for name in (capture.name for capture in self._packets.captures if capture.left_unread):
            raise InputError(f"Part of {name} cannot be read, so a flood may be in it. The reason is above.")
