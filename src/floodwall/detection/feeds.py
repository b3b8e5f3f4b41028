"""When a live input, and each of its exporters, was last heard."""

from collections.abc import Iterable, Iterator

from floodwall.mitigation.match import Address
from floodwall.sources.exports.decoder import Decoder
from floodwall.sources.packets.pace import Pace
from floodwall.support.clock import steady


class Feeds:
    def __init__(self) -> None:
        self.pace = Pace()
        self.decoder: Decoder | None = None  # if the input is exports
        self.count = 0  # of packets or flows
        self._heard = steady()

    def hear(self) -> None:
        self._heard = steady()

    def noting[T](self, arrivals: Iterable[T]) -> Iterator[T]:
        for arrival in arrivals:
            self.hear()
            yield arrival

    @property
    def silence(self) -> float:
        """Seconds, of the whole input."""
        return steady() - self._heard

    def silences(self) -> dict[Address, float]:
        """Seconds, by exporter."""
        heard: dict[Address, int] = {}
        for exporter in self.decoder.exporters.all() if self.decoder else ():
            heard[exporter.key[:2]] = max(heard.get(exporter.key[:2], 0), exporter.heard)
        latest, silence = max(heard.values(), default=0), self.silence
        return {address: silence + (latest - time) / 1e6 for address, time in heard.items()}


class Grace:
    """The `seconds` of traffic in which a flood may be seen again after a restart. It waits at `most` so long."""

    def __init__(self, seconds: float, most: float, feeds: Feeds | None) -> None:
        self._seconds, self._feeds = seconds, feeds
        self._due, self._latest = steady() + seconds, steady() + max(seconds, most)

    def is_over(self) -> bool:
        if self._feeds and steady() < self._due and (not self._feeds.count or self._feeds.silence > self._seconds / 4):
            self._due = steady() + self._seconds
        return steady() >= min(self._due, self._latest)
