"""One run of `floodwall detect`: captures, a pipe or record files in; events and verdicts out."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import polars as pl

from floodwall.errors import InputError
from floodwall.incidents.from_records import Recorded
from floodwall.incidents.targets import Lists
from floodwall.incidents.tracker import Event
from floodwall.incidents.watch import Verdicts, Watch
from floodwall.incidents.windows import Windows
from floodwall.parallel import read_ahead
from floodwall.progress import track
from floodwall.runtime.bundle import Bundle
from floodwall.runtime.output import write_frames
from floodwall.runtime.scorer import check_meter
from floodwall.traffic.context import Clock, DateOrder
from floodwall.traffic.flows import context_of
from floodwall.traffic.magic import is_capture
from floodwall.traffic.meter import Meter
from floodwall.traffic.metering import Packets
from floodwall.traffic.networks import read_networks
from floodwall.traffic.piped import with_silences
from floodwall.traffic.reader import Batch, read_records
from floodwall.traffic.streams import name_of
from floodwall.workspace import Workspace


def _verdict_frame(verdicts: Verdicts) -> pl.DataFrame:
    reason = pl.Series("reason", verdicts.reasons.tolist(), pl.String)
    verdict = pl.when(reason.is_null()).then(pl.lit("forward")).otherwise(pl.lit("drop"))
    frame = context_of(verdicts.flows).with_columns(verdict=verdict, reason=reason)
    if "usable" not in (verdicts.flows.dtype.names or ()):
        return frame
    broken = pl.Series(~verdicts.flows["usable"])  # a row of a record file that could not be judged
    judged = frame.select(pl.when(~broken).then(pl.all()))
    return judged.with_columns(pl.col("verdict").fill_null("invalid"))


def _lists(workspace: Workspace) -> Lists:
    params, root = workspace.params.detect, workspace.root
    return Lists(
        own=read_networks(params.own_networks, root, "params.yaml: detect.own_networks"),
        never_drop=read_networks(params.never_drop, root, "params.yaml: detect.never_drop"),
        known_bad=read_networks(params.known_bad, root, "params.yaml: detect.known_bad"),
    )


def _are_captures(paths: Sequence[Path]) -> bool:
    by_kind = {is_capture(path): path for path in paths}
    if len(by_kind) > 1:
        raise InputError(f"{by_kind[True]} is a capture and {by_kind[False]} is not. Give one kind at a time.")
    return True in by_kind


class Detection:
    """After `run`, `left_out` says whether any of the input could not be judged."""

    def __init__(self, workspace: Workspace, bundle: Bundle, paths: Sequence[Path], dates: DateOrder | None) -> None:
        self._bundle, self._paths, self._dates = bundle, paths, dates
        self._watch = Watch(bundle, workspace.params.detect.hold_seconds, _lists(workspace))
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
            for flows in recorded.chunks() if verdicts else ():
                reasons, flows["start"] = self._watch.tracker.drop_reasons(flows), flows["written"]
                yield Verdicts(flows, reasons)

    def _from_packets(self, packets: Packets, verdicts: bool) -> Iterator[Event | Verdicts]:
        meter = Meter()
        if packets.is_live:
            steps = Windows(meter).run(with_silences(packets))
        else:
            steps = read_ahead(Windows(meter).run(track(packets, "Watching", "chunk")))
        yield from self._watch.run(steps, verdicts)
        packets.say_what_was_left_out(meter)
        self.left_out = any(capture.notes for capture in packets.captures)

    def _verdict_frames(self, raised: Callable[[Event], None], verdicts: bool) -> Iterator[pl.DataFrame]:
        rows = 0
        for found in self._from_packets(self._packets, verdicts) if self._packets else self._from_records(verdicts):
            if isinstance(found, Verdicts):
                yield _verdict_frame(found).with_row_index("row", rows)
                rows += len(found.flows)
            else:
                raised(found)

    def _require_all_read(self, packets: Packets) -> None:
        packets.require_undamaged()
        for capture in packets.captures:
            if capture.left_unread:
                raise InputError(
                    f"Part of {capture.name} cannot be read, so a flood may be in it. The reason is above."
                )

    def run(self, raised: Callable[[Event], None], records: Path | None) -> None:
        """Events and verdicts come for all that can be read, even if the rest is then an error."""
        if records:
            write_frames(self._verdict_frames(raised, verdicts=True), records, self._paths)
        else:
            for _ in self._verdict_frames(raised, verdicts=False):
                pass
        if self._packets:
            self._require_all_read(self._packets)
