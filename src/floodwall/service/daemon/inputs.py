"""The daemon's inputs, each as steps."""

import time
from collections.abc import Iterable, Iterator

from floodwall.detection.arriving import Arriving
from floodwall.detection.exporters import ExporterSettings
from floodwall.detection.feeds import Feeds
from floodwall.detection.flow_input import Arrived
from floodwall.detection.windows import Step
from floodwall.sources.exports.collector import Collector
from floodwall.sources.packets.piped import SILENCE, with_silences
from floodwall.support.parallel import read_ahead

GATHERING = 0.02  # seconds between reads, since each batch has a cost of its own


def _arrivals(collector: Collector, settings: ExporterSettings, feeds: Feeds) -> Iterator[Arrived]:
    while True:
        began, heard = time.monotonic(), collector.health.datagrams
        batches = list(map(settings.with_rates, collector.receive(1)))
        if collector.health.datagrams > heard:  # sFlow's counters hold no flow, and still show that a router is there
            feeds.hear()
        for flows in batches:
            feeds.count += len(flows)
            yield Arrived(flows, flows.has_traffic & flows.has_destination & settings.believes(flows))
        time.sleep(max(began + GATHERING - time.monotonic(), 0))


def _with_news(steps: Iterable[Step]) -> Iterator[Step]:
    """Each batch ends in a step, and most of those say nothing. They would fill the few places between two threads."""
    clock, due = 0, 0.0
    for step in steps:
        if step.window or step.reported is not None or step.paused or step.clock != clock or time.monotonic() > due:
            clock, due = step.clock, time.monotonic() + SILENCE
            yield step


def steps_ahead(arrivals: Iterable[Arrived | float]) -> Iterator[Step]:
    """Joining flows is about as much work as judging them, so it has a thread of its own."""
    return read_ahead(_with_news(Arriving().run(arrivals)), turn_seconds=0)


def steps_from(collector: Collector, settings: ExporterSettings, feeds: Feeds) -> Iterator[Step]:
    """Until a signal comes."""
    return steps_ahead(with_silences(_arrivals(collector, settings, feeds), parting=0))
