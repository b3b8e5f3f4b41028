"""What is usual for each kind of traffic at each host and prefix.

Time here is the seconds of traffic that have been watched, so nothing is forgotten while Floodwall is not running.
"""

from typing import Any

import numpy as np

from floodwall.detection.measures import REMEMBERED, Measure
from floodwall.detection.tables import NOWHERE, Table
from floodwall.detection.windows import TICK
from floodwall.records.schema import Array
from floodwall.support.compiling import AHEAD, compiled, inlined, prefetch

MAX_ROWS = 1 << 20
FIRST_LOOK, SETTLED = 3, 30  # seconds of history: in the first, all is taken as usual; after the second, it is trusted
RECENT, SUSTAINED, MEAN, STARVED_FADES = 2, 5, 300, 60  # seconds over which each average fades
EARLY_DOUBLING, DOUBLING = 15, 1800  # seconds in which a peak may double, so that a ramp cannot teach it
DAY, DAILY_FADE = 86_400, 0.9
LONGEST_GAP = 10  # seconds of a silence that count as watched
KNOWN_HOUR, QUIETEST_HOUR = 600, 0.03  # seconds watched in it; and the least share of the day's peak that it may have
STARVED, STARVED_SECONDS = 100, 5  # connections, beyond those that are served in this time

_SECONDS = TICK / 1e6
_EARLY_GROWTH, _GROWTH = 2 ** (_SECONDS / EARLY_DOUBLING), 2 ** (_SECONDS / DOUBLING)  # in a window
_PACKETS, _BYTES, _SERVED = int(Measure.PACKETS), int(Measure.BYTES), int(Measure.SERVED)
_STARVED, _REMEMBERED = int(Measure.STARVED), int(REMEMBERED)
_FREE = np.full(REMEMBERED, 40.0)  # rates so low that they are learned at once
_FREE[Measure.BYTES] *= 1500

ROW = np.dtype(
    [
        *[(time, "f8") for time in ("born", "seen", "learned", "attacked_until", "last_fed")],
        *[(rates, "f4", _REMEMBERED) for rates in ("recent", "total", "peak")],
        ("weight", "f4"),  # `total` over this is the mean
        ("sustained", "f4", 2),  # packets and bytes
        ("starved", "f4"),
        ("hourly", "f4", 24),  # the peak of packets, by the hour in UTC
    ]
)


@compiled(nogil=True)
def _follow(rows: Any, slots: Any, rates: Any, are_few: Any, clock: float) -> Array:
    steadied, idle, kept, slow_kept, starved_kept = np.empty((len(slots), _REMEMBERED)), 0.0, 1.0, 1.0, 1.0
    gain, slow_gain = -np.expm1(-_SECONDS / RECENT), -np.expm1(-_SECONDS / SUSTAINED)
    for at, slot in enumerate(slots):
        prefetch(rows, slots[min(at + AHEAD, len(slots) - 1)])
        row = rows[slot]
        if slot != NOWHERE and clock - row.seen != idle:  # most were last seen together
            idle = clock - row.seen
            kept, slow_kept, starved_kept = (
                np.exp(-idle / RECENT),
                np.exp(-idle / SUSTAINED),
                np.exp(-idle / STARVED_FADES),
            )
        for measure in range(_REMEMBERED):
            if slot != NOWHERE:
                row.recent[measure] = row.recent[measure] * kept + rates[measure, at] * gain
            steadied[at, measure] = row.recent[measure] if are_few[at] else rates[measure, at]
        if slot == NOWHERE:
            continue
        row.seen = clock
        for measure in (_PACKETS, _BYTES):
            row.sustained[measure] = row.sustained[measure] * slow_kept + rates[measure, at] * slow_gain
        before, bearable = row.starved * starved_kept, STARVED + STARVED_SECONDS * row.recent[_SERVED]
        row.starved = max(before + rates[_STARVED, at] * _SECONDS, 0)
        if min(before, row.starved) < bearable:
            row.last_fed = clock
    return steadied.T


@inlined
def _share_of_peak(row: Any, hour: int, knows_the_hour: bool) -> float:
    if not knows_the_hour or row.peak[_PACKETS] == 0:
        return 1.0
    nearby = max(row.hourly[hour - 1], row.hourly[hour], row.hourly[(hour + 1) % 24])
    return max(nearby / row.peak[_PACKETS], QUIETEST_HOUR)


@compiled(nogil=True)
def _peaks(rows: Any, slots: Any, hour: int, knows_the_hour: bool) -> Any:
    peaks = np.empty((_REMEMBERED, len(slots)))
    for at, slot in enumerate(slots):
        share = _share_of_peak(rows[slot], hour, knows_the_hour)
        for measure in range(_REMEMBERED):
            peaks[measure, at] = rows[slot].peak[measure] * share
    return peaks


@compiled(nogil=True)
def _learn(rows: Any, slots: Any, rates: Any, steadied: Any, history: Any, when: Any, on_trust: bool) -> None:
    clock, hour, knows_the_hour = when
    gain, last, kept, fade = -np.expm1(-_SECONDS / MEAN), clock, 1.0, 1.0
    for at, slot in enumerate(slots):
        if slot == NOWHERE:
            continue
        row = rows[slot]
        before, row.learned = row.learned, clock
        if row.attacked_until >= clock:
            continue
        if before != last:
            last, kept, fade = before, np.exp((before - clock) / MEAN), DAILY_FADE ** (clock // DAY - before // DAY)
        # While it was silent, and before it was first seen, its rates were 0.
        row.weight = 1 - (1 - row.weight) * kept if row.weight else -np.expm1(-history[at] / MEAN)
        growth = (_EARLY_GROWTH if history[at] < SETTLED else _GROWTH) * _share_of_peak(row, hour, knows_the_hour)
        for other in range(24 * (fade < 1)):
            row.hourly[other] *= fade
        for measure in range(_REMEMBERED):
            rate, believed = rates[measure, at], steadied[measure, at]
            if not on_trust and history[at] > FIRST_LOOK:
                believed = min(believed, max(row.peak[measure] * growth, _FREE[measure]))
            if not on_trust and 2 * believed < max(steadied[measure, at], 1e-9):
                rate *= 2 * believed / max(steadied[measure, at], 1e-9)
            row.total[measure] = row.total[measure] * kept + rate * gain
            row.peak[measure] = max(row.peak[measure] * fade, believed)
            if measure == _PACKETS:
                row.hourly[hour] = max(row.hourly[hour], believed)


class Baselines:
    def __init__(self) -> None:
        self.table = Table(ROW, MAX_ROWS)
        self.clock = 0.0
        self.hours = np.zeros(24)  # seconds watched in each
        self._last: int | None = None
        self._hour, self._knows_the_hour, self.since = 0, False, 0.0

    def restart(self) -> None:
        """The input has jumped. What was learned stays, and what was going on does not."""
        self._last = None
        rows = self.table.rows[: self.table.used]
        for passing in ("recent", "sustained", "starved", "attacked_until"):
            rows[passing] = 0

    def take_over_from(self, old: Baselines) -> None:
        """What is under attack there goes on standing still here."""
        slots = np.flatnonzero(old.is_attacked(np.arange(old.table.used)))
        mine = self.table.slots(old.table.keys[slots])
        left = old.table.rows["attacked_until"][slots] - old.clock
        self.table.rows["attacked_until"][mine[mine != NOWHERE]] = self.clock + left[mine != NOWHERE]

    def advance(self, start: int) -> None:
        """To the window that begins then."""
        if self._last is None:
            self.since = self.clock
        passed = min(max((start - (self._last or start)) / 1e6, _SECONDS), LONGEST_GAP)
        self.clock, self._last, self._hour = self.clock + passed, start, start // 3_600_000_000 % 24
        self.hours[self._hour] += passed
        self._knows_the_hour = all(self.hours[(self._hour + step) % 24] >= KNOWN_HOUR for step in (-1, 0, 1))
        self.table.make_room(lambda rows: rows["peak"][:, _PACKETS] * np.exp((rows["seen"] - self.clock) / DAY))

    def slots(self, keys: Array, admit: Array) -> Array:
        used, slots = self.table.used, self.table.slots(keys, admit)
        self.table.rows["born"][used : self.table.used] = self.since
        return slots

    def history(self, slots: Array) -> Array:
        """Seconds for which each has been watched, silent or not."""
        return self.clock - np.where(slots == NOWHERE, self.since, self.table.rows["born"][slots])

    def is_attacked(self, slots: Array) -> Array:
        return self.table.rows["attacked_until"][slots] >= self.clock

    def follow(self, slots: Array, rates: Array, are_few: Array) -> Array:
        """Move the short averages, which do so under attack too. Return the rates, or those where samples are few."""
        return _follow(self.table.rows, slots, rates, are_few, self.clock)

    def recent(self, slots: Array) -> Array:
        return self.table.rows["recent"][slots].T

    def sustained(self, slots: Array) -> Array:
        return self.table.rows["sustained"][slots].T

    def starving(self, slots: Array) -> Array:
        return self.table.rows["seen"][slots] - self.table.rows["last_fed"][slots]

    def means(self, slots: Array) -> Array:
        return self.table.rows["total"][slots].T / np.maximum(self.table.rows["weight"][slots], 1e-6)

    def peaks(self, slots: Array) -> Array:
        """Once a day has been watched, those of this time of day."""
        return _peaks(self.table.rows, slots, self._hour, self._knows_the_hour)

    def settle(self) -> None:
        """Trust what has just been learned, however short it was."""
        rows = self.table.rows[1 : self.table.used]
        rows["born"] = np.minimum(rows["born"], self.clock - SETTLED)

    def stand_still(self, slots: Array, seconds: float) -> None:
        self.table.rows["attacked_until"][slots[slots != NOWHERE]] = self.clock + seconds

    def forget(self, slots: Array) -> None:
        for learned in ("total", "peak", "hourly"):
            self.table.rows[learned][slots] = 0

    def learn(self, slots: Array, rates: Array, steadied: Array, history: Array, on_trust: bool) -> None:
        """`steadied` are the rates without the noise of sampling. `on_trust`, the operator vouches for them."""
        _learn(
            self.table.rows, slots, rates, steadied, history, (self.clock, self._hour, self._knows_the_hour), on_trust
        )
