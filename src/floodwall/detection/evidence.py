"""From windows to evidence: the rows that are busy and unusual enough to be judged, each beside its baseline."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from floodwall.detection.baselines import FIRST_LOOK, SETTLED, Baselines
from floodwall.detection.comparing import KNOWN_BAD_WEIGHT, features_of
from floodwall.detection.features import FEATURES, Features
from floodwall.detection.habits import Habits
from floodwall.detection.measures import Measure
from floodwall.detection.policy import NO_POLICY, Policy
from floodwall.detection.rows import ALL_VECTORS, HOST, Rows, rows_of
from floodwall.detection.rule import Reading
from floodwall.detection.shapes import shape_of
from floodwall.detection.windows import TICK, Window
from floodwall.records.addresses import Target
from floodwall.records.flows import BACKWARD, FORWARD, Handshake
from floodwall.records.schema import TCP, Array
from floodwall.records.vectors import Kind, Vector, kinds_of
from floodwall.support.compiling import compiled

FLOORS = np.array([90, 400, 1500])  # packets a second, by level, under which no row is judged
UNUSUAL = 1.5  # times its peak
MIN_SAMPLES, MIN_SAMPLES_NOW = 10, 4
MIN_HOSTS = 1.9  # in effect; with fewer, a prefix says nothing that its host does not
ONE_WAY = 0.1  # of connections may lack replies, in an input that shows both directions


@dataclass(frozen=True)
class Evidence:
    """Its rows are numbered from 0, as in `features`."""

    window: Window
    features: Features
    hi: Array
    lo: Array
    host_bits: Array
    code: Array
    usual_packets: Array
    usual_at_target: Array  # packets a second, of every vector
    is_over_limit: Array
    was_attacked: Array
    places: Array  # among all the window's rows
    flow: Array  # with `row`, each pair of a flow and a row that it is in
    row: Array
    measures: Array  # [measures, the window's flows]

    def target(self, row: int) -> Target:
        return Target(int(self.hi[row]), int(self.lo[row]), int(self.host_bits[row]))

    def vector(self, row: int) -> Vector:
        return Vector.from_code(int(self.code[row]))

    @cached_property
    def reading(self) -> Reading:
        return Reading(self.features)

    @cached_property
    def table(self) -> Array:
        """[rows, FEATURES]."""
        return np.array([getattr(self.features, name) for name in FEATURES], np.float32).T

    @cached_property
    def _members(self) -> list[Array]:
        return np.split(self.flow[np.argsort(self.row, kind="stable")], np.bincount(self.row).cumsum()[:-1])

    @cached_property
    def _by_vector(self) -> dict[Vector, Array]:
        return {}

    def of_vector(self, vector: Vector) -> Array:
        """The places of the window's flows that have it, wherever they go."""
        if vector not in self._by_vector:
            self._by_vector[vector] = np.flatnonzero((self.window.codes == vector.code) & (self.window.packets > 0))
        return self._by_vector[vector]

    def members(self, row: int) -> Array:
        """Places among the window's flows."""
        return self._members[row]


@compiled(nogil=True)
def _directions(flows: Any, activity: Any, is_first_look: bool) -> Array:
    """Of the flows that would have replies if both directions were seen: how many have none, and how many have some."""
    counts = np.zeros(2)
    for at in range(len(flows)):
        flow, has_replies = flows[at], flows[at].packets[BACKWARD] > 0
        is_connection = flow.protocol == TCP and flow.handshake == Handshake.COMPLETE
        tells = activity[at].code == Kind.ESTABLISHED if is_connection else has_replies
        # Connections that began before the input did.
        tells |= is_first_look and flow.handshake == Handshake.MIDSTREAM and flow.packets[FORWARD] > 3
        counts[int(has_replies)] += tells and flow.sampling <= 1
    return counts


class Observer:
    """Call `observe` and then `learn` for each window."""

    def __init__(self, baselines: Baselines, policy: Policy = NO_POLICY) -> None:
        self.baselines, self._policy, self._habits = baselines, policy, Habits()
        self.rows: Rows | None = None  # of the last window
        self._connections = np.zeros(2)  # lately: with no replies, and with some

    def restart(self) -> None:
        self.baselines.restart()
        self._habits, self._connections = Habits(), np.zeros(2)

    def _note_directions(self, window: Window) -> None:
        is_first_look = self.baselines.clock - self.baselines.since <= FIRST_LOOK
        if (counts := _directions(window.rows, window.activity, is_first_look)).any():
            self._connections = 0.95 * self._connections + counts

    def _worth_judging(self, rows: Rows, window: Window) -> Array:
        """Their places. Most rows are far too quiet, and are passed over first."""
        floors, baselines = FLOORS / (KNOWN_BAD_WEIGHT if self._policy.known_bad else 1), self.baselines
        bots = rows.steadied[Measure.HOARDED] + rows.steadied[Measure.INSISTENT_REQUESTS]
        is_attacked, is_starving = baselines.is_attacked(rows.slot), (baselines.starving(rows.slot) > 0)[rows.total]
        could_be = (np.maximum(rows.steadied[Measure.PACKETS], bots) >= floors[HOST]) | is_attacked | is_starving
        at = np.flatnonzero(could_be & (rows.code != ALL_VECTORS))
        now, kinds, peak = rows.steadied[:, at], kinds_of(rows.code[at]), baselines.peaks(rows.slot[at])
        packets, floor, is_host = now[Measure.PACKETS], floors[rows.level[at]], rows.level[at] == HOST
        counted = [Measure.PACKETS, Measure.BYTES, Measure.NEW, Measure.REQUESTS, Measure.HOARDED]
        is_unusual = (rows.history[at] < SETTLED) | (now[counted] > UNUSUAL * peak[counted]).any(axis=0)
        is_busy = packets >= np.where(kinds == Kind.ESTABLISHED, 4 * floor, floor)
        is_busy &= (rows.samples[at] >= MIN_SAMPLES) & (rows.rates[Measure.SAMPLES, at] >= MIN_SAMPLES_NOW * 1e6 / TICK)
        is_busy |= is_host & (bots[at] >= floor)
        worth = (is_busy & is_unusual) | is_attacked[at]
        worth |= is_starving[at] & is_host & (kinds <= Kind.HALF_OPEN) & self._is_two_way
        if window.cut_short:  # handshakes have had no time to finish, and an overloaded meter forgets connections
            total = rows.total[at]
            rest = rows.rates[Measure.PACKETS, total] - rows.rates[Measure.PACKETS, at]
            rest = np.maximum(rest, baselines.means(rows.slot[total])[Measure.PACKETS] * window.is_overloaded)
            worth &= (kinds > Kind.STRAY_TCP) | (kinds == Kind.ESTABLISHED) | (packets > 5 * rest)
        return at[worth]

    @property
    def _is_two_way(self) -> bool:
        return bool(self._connections[0] < ONE_WAY * self._connections[1])

    def _sum_up(self, window: Window) -> Rows:
        self.baselines.advance(window.start)
        self._habits.clock = self.baselines.clock
        self._note_directions(window)
        self.rows = rows_of(window, self.baselines, self._habits)
        return self.rows

    def observe(self, window: Window) -> Evidence | None:
        rows = self._sum_up(window)
        is_over_limit = self._policy.over_limits(rows)
        at = self._worth_judging(rows, window)
        at = np.union1d(at, np.flatnonzero(is_over_limit)) if self._policy.limits else at
        at = at[(rows.rates[Measure.PACKETS, at] > 0) & ((rows.level[at] == HOST) | (rows.hosts[at] >= MIN_HOSTS))]
        if not len(at):
            return None
        numbers = np.full(len(rows.code) + 1, -1)  # the last is for flows that are in no row
        numbers[at] = np.arange(len(at))
        in_row = numbers[rows.of_flow]
        # Not np.nonzero, whose arrays have another layout, and so another type to Numba, when there is one flow.
        level, flow = np.divmod(np.flatnonzero((in_row >= 0) & (window.packets > 0)), in_row.shape[1])
        shape = shape_of(window, flow, in_row[level, flow], self._policy.known_bad)
        return Evidence(
            window=window,
            features=features_of(rows, at, shape, window, self.baselines, self._is_two_way),
            hi=rows.hi[at],
            lo=rows.lo[at],
            host_bits=rows.host_bits[at],
            code=rows.code[at],
            usual_packets=self.baselines.means(rows.slot[at])[Measure.PACKETS],
            usual_at_target=self.baselines.means(rows.slot[rows.total[at]])[Measure.PACKETS],
            is_over_limit=is_over_limit[at],
            was_attacked=self.baselines.is_attacked(rows.slot[at]),
            places=at,
            flow=flow,
            row=in_row[level, flow],
            measures=rows.measures,
        )

    def take_as_usual(self, window: Window) -> None:
        """In place of `observe` and `learn`, for traffic that is known to be ordinary."""
        self._sum_up(window)
        self.learn(window, on_trust=True)

    def stand_still(self, evidence: Evidence, chosen: Array, seconds: float) -> None:
        """Keep these rows' baselines, and their targets', as they are for so long."""
        if rows := self.rows:
            places = evidence.places[chosen]
            self.baselines.stand_still(rows.slot[np.concatenate([places, rows.total[places]])], seconds)

    def unlearn(self, evidence: Evidence, chosen: Array) -> None:
        """These rows were floods from the first, and were taken as usual until that showed."""
        if rows := self.rows:
            self.baselines.forget(rows.slot[evidence.places[chosen]])

    def learn(self, window: Window, on_trust: bool = False) -> None:
        if (rows := self.rows) and not window.is_overloaded:
            self.baselines.learn(rows.slot, rows.rates, rows.steadied, rows.history, on_trust)
