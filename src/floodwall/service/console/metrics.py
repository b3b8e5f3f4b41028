"""The daemon's Prometheus metrics. deploy/alerts.yml has rules for them."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric

from floodwall.sources.exports.collector import DROPPED

if TYPE_CHECKING:
    from floodwall.service.daemon.daemon import Daemon

ALARMS = ("feed", "loss", "store", "actions", "cap", "champion", "baselines", "stalled")


def _family(name: str, about: str, values: float | Mapping[str, float], label: str = "") -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"floodwall_{name}", about, labels=[label] if label else [])
    for key, value in values.items() if isinstance(values, Mapping) else [("", values)]:
        family.add_metric([key] if label else [], value)
    return family


class Metrics:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon

    def _of_incidents(self) -> Iterator[Metric]:
        daemon, engine = self._daemon, self._daemon.engine
        still_open = [one.entry for one in daemon.keeper.in_memory().values() if not one.entry.ended]
        events = {kind: engine.told[kind] for kind in ("start", "update", "end", "notice")}
        yield _family("events_total", "Events by kind", events, "event")
        yield _family("incidents_open", "Open incidents", len(still_open))
        rates = {entry.victim: entry.packets_per_second for entry in still_open}
        yield _family("incident_packets_per_second", "The peak rate of each open incident", rates, "victim")
        yield _family("bans", "Bans that are in force", daemon.bans.in_force if daemon.bans else 0)
        yield _family("pages_lost_total", "Notifications that were not delivered", daemon.pager.lost)
        yield _family("champion", "The model in use", {engine.model: 1} if engine.model else {}, "version")

    def _of_the_input(self) -> Iterator[Metric]:
        feeds, exporters = self._daemon.feeds, self._daemon.health.exporters
        lost = {DROPPED: 0, **feeds.decoder.health.lost.copy()} if feeds.decoder else {DROPPED: 0}
        yield _family("input_total", "Packets or flows read", feeds.count)
        yield _family("lag_seconds", "From the end of the last window to its verdict", self._daemon.engine.lag)
        yield _family("feed_silence_seconds", "Since any input came", feeds.silence)
        yield _family("dropped_datagrams_total", "Datagrams that the kernel dropped", lost.pop(DROPPED))
        yield _family("unread_total", "Input that could not be read", lost, "reason")
        for name, about, field in (
            ("exporter_silence_seconds", "Since its last datagram", "silence"),
            ("exporter_datagrams_total", "Its datagrams", "datagrams"),
            ("exporter_flows_total", "Its records", "flows"),
            ("exporter_gaps_total", "Records or datagrams that it numbered and that never came", "gaps"),
            ("exporter_waiting_sets", "Its sets of data whose template has not come", "waiting"),
        ):
            yield _family(name, about, {one.address: getattr(one, field) for one in exporters}, "exporter")

    def collect(self) -> Iterator[Metric]:
        alarms = dict.fromkeys(ALARMS, 0) | dict.fromkeys(self._daemon.health.alarms, 1)
        yield _family("alarm", "1 while Floodwall itself has this fault", alarms, "alarm")
        yield from self._of_incidents()
        yield from self._of_the_input()
