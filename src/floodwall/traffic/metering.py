"""A capture as a stream of records."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from floodwall.progress import say
from floodwall.traffic.captures import Capture
from floodwall.traffic.flows import records_of
from floodwall.traffic.meter import Meter
from floodwall.traffic.reader import Batch, to_batch
from floodwall.traffic.table import Table

STDIN = Path("-")


@contextmanager
def opened(path: Path) -> Iterator[tuple[Capture, Meter]]:
    """A capture and a meter for it. At the end, say whatever either left out."""
    with ExitStack() as stack:
        # Standard input is never closed: a live run may end while a thread is still reading it.
        stream = open(0, "rb", closefd=False) if path == STDIN else stack.enter_context(path.open("rb"))  # noqa: SIM115
        capture, meter = Capture(stream, "Standard input" if path == STDIN else str(path)), Meter()
        yield capture, meter
    notes = capture.notes + [f"a full table cut {meter.evicted:,} flows short"] * bool(meter.evicted)
    if notes:
        say(f"{capture.name}: {'; '.join(notes)}.")


def read_capture(path: Path) -> Iterator[Batch]:
    with opened(path) as (capture, meter):
        for flows in meter.run(capture):
            records = records_of(flows)
            yield to_batch(Table(capture.name, tuple(records.columns), records.to_dict()))
