"""What is remembered of each exporter. All of it is bounded, and none can use up another's room."""

from collections import Counter, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from floodwall.records.addresses import address_text
from floodwall.records.schema import Array
from floodwall.sources.exports.templates import Template

MAX_EXPORTERS, MAX_DOMAINS = 4096, 256  # in all, and of one address
IDLE = 3600 * 10**6  # microseconds, after which an exporter makes way for a new one
MAX_TEMPLATES, MAX_TEMPLATE_FIELDS = 512, 8192  # of one exporter
MAX_SAMPLERS, MAX_INTERFACES = 256, 1024
MAX_HELD_BYTES, MAX_HELD_AGE = 1 << 20, 1800 * 10**6  # of one exporter's data that waits for its template
ALL_HELD_BYTES = 64 << 20
HELD_SET_BYTES = 400  # besides its content
NO_SAMPLER = -1


class Key(NamedTuple):
    """Devices and line cards reuse template ids, so each of these has its own."""

    hi: int
    lo: int
    version: int
    domain: int

    def __str__(self) -> str:
        return f"{address_text(self.hi, self.lo)}, domain {self.domain}"


class Held(NamedTuple):
    datagram: Array  # one row
    id: int
    content: bytes


def _put[K, V](table: dict[K, V], key: K, value: V, most: int) -> None:
    """The newest wins, and the oldest makes way."""
    table.pop(key, None)
    table[key] = value
    if len(table) > most:
        del table[next(iter(table))]


@dataclass
class Exporter:
    key: Key
    heard: int = 0
    booted_ms: int = 0
    next_sequence: int | None = None
    templates: dict[tuple[int | None, int], Template] = field(default_factory=dict)  # by port, or None, and id
    rates: dict[int, float] = field(default_factory=dict)  # by sampler
    ingress: set[int] = field(default_factory=set)  # the interfaces on which it counts what comes in
    held: deque[Held] = field(default_factory=deque)
    held_bytes: int = 0
    counts: Counter[str] = field(default_factory=Counter)  # of its datagrams, flows and gaps in sequence

    def template(self, port: int, number: int) -> Template | None:
        """An exporter's port can change, so with none from this port, it is the latest from any."""
        return self.templates.get((port, number)) or self.templates.get((None, number))

    def define(self, port: int, number: int, template: Template) -> None:
        for key in ((port, number), (None, number)):
            _put(self.templates, key, template, MAX_TEMPLATES)
        while sum(len(one.fields) for one in self.templates.values()) > MAX_TEMPLATE_FIELDS:
            del self.templates[next(iter(self.templates))]

    def rate(self, sampler: int) -> float:
        """0 if it is not known."""
        if sampler in self.rates or NO_SAMPLER in self.rates:
            return self.rates.get(sampler) or self.rates[NO_SAMPLER]
        agreed = set(self.rates.values())
        return agreed.pop() if len(agreed) == 1 and sampler <= 0 else 0

    def set_rate(self, sampler: int, rate: float) -> None:
        _put(self.rates, sampler, rate, MAX_SAMPLERS)

    def hold(self, one: Held) -> None:
        self.held.append(one)
        self.held_bytes += len(one.content) + HELD_SET_BYTES

    def release_oldest(self) -> Held:
        one = self.held.popleft()
        self.held_bytes -= len(one.content) + HELD_SET_BYTES
        return one


class Remembered(NamedTuple):
    """What an exporter may take half an hour to say again."""

    key: Key
    booted_ms: int
    templates: list[tuple[int | None, int, Template]]  # each after its port and id
    rates: dict[int, float]


class Exporters:
    def __init__(self) -> None:
        self.known: dict[Key, Exporter] = {}
        self._swept = 0

    def all(self) -> list[Exporter]:
        """A copy, for another thread."""
        return list(self.known.values())

    def remembered(self) -> list[Remembered]:
        return [
            Remembered(
                one.key, one.booted_ms, [(*key, it) for key, it in one.templates.copy().items()], one.rates.copy()
            )
            for one in self.all()
        ]

    def recall(self, remembered: list[Remembered]) -> None:
        for key, booted_ms, templates, rates in remembered:
            by_key = {(port, number): template for port, number, template in templates}
            self.known[key] = Exporter(key, 0, booted_ms, templates=by_key, rates=rates)

    def find(self, key: Key, now: int) -> Exporter | None:
        """None if it is new and there is no room."""
        if key not in self.known:
            if abs(now - self._swept) > IDLE // 60 and len(self.known) >= MAX_DOMAINS:
                self._swept = now
                self.known = {key: one for key, one in self.known.items() if now - one.heard < IDLE or one.held}
            if len(self.known) >= MAX_EXPORTERS or sum(other[:2] == key[:2] for other in self.known) >= MAX_DOMAINS:
                return None
            self.known[key] = Exporter(key)
        self.known[key].heard = now
        return self.known[key]

    def drop_excess(self, now: int | None) -> list[tuple[Exporter, Held]]:
        """Let go of held data that is too old or too much, or with no time, of all."""
        holding, dropped = [one for one in self.known.values() if one.held], []
        share = min(MAX_HELD_BYTES, ALL_HELD_BYTES // max(len(holding), 1))
        for one in holding:
            while one.held and (
                now is None or one.held_bytes > share or now - one.held[0].datagram["arrived"][0] > MAX_HELD_AGE
            ):
                dropped.append((one, one.release_oldest()))
        return dropped
