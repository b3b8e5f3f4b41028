"""One run of `floodwall detect`: a capture, a pipe or a record file in; events and verdicts out."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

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
from floodwall.traffic.metering import STDIN, opened
from floodwall.traffic.networks import read_networks
from floodwall.traffic.piped import with_silences
from floodwall.traffic.reader import Batch, read_records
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


def _from_records(
    path: Path, watch: Watch, bundle: Bundle, dates: DateOrder | None, verdicts: bool
) -> Iterator[Event | Verdicts]:
    def batches() -> Iterator[Batch]:
        for batch in track(read_ahead(read_records(path)), "Reading", "batch"):
            check_meter(bundle, batch)
            yield batch

    with tempfile.TemporaryFile() as spill:
        clock = Clock(dates, "Say which with --dates day-first or --dates month-first.")
        recorded = Recorded(batches(), clock, str(path), spill)
        for step in track(read_ahead(recorded.steps()), "Watching", "window"):
            yield from watch.events(step)
        for flows in recorded.chunks() if verdicts else ():
            reasons, flows["start"] = watch.tracker.drop_reasons(flows), flows["written"]
            yield Verdicts(flows, reasons)


def _from_packets(path: Path, watch: Watch, verdicts: bool) -> Iterator[Event | Verdicts]:
    with opened(path) as (capture, meter):
        if path == STDIN:
            yield from watch.run(Windows(meter).run(with_silences(capture)), verdicts)
        else:
            yield from watch.run(read_ahead(Windows(meter).run(track(capture, "Watching", "chunk"))), verdicts)


def detect(
    workspace: Workspace, path: Path, records: Path | None, dates: DateOrder | None, raised: Callable[[Event], None]
) -> None:
    params, bundle = workspace.params.detect, workspace.registry.champion()
    lists = Lists(
        *(
            read_networks(getattr(params, name), workspace.root, f"params.yaml: detect.{name}")
            for name in ("own_networks", "never_drop", "known_bad")
        )
    )
    watch = Watch(bundle, params.hold_seconds, lists)

    def frames() -> Iterator[pl.DataFrame]:
        rows, packets = 0, path == STDIN or is_capture(path)
        for found in (
            _from_packets(path, watch, bool(records))
            if packets
            else _from_records(path, watch, bundle, dates, bool(records))
        ):
            if not isinstance(found, Verdicts):
                raised(found)
            elif records:
                yield _verdict_frame(found).with_row_index("row", rows)
                rows += len(found.flows)

    if records:
        write_frames(frames(), records, path)
    else:
        next(frames(), None)
