"""What each sender has lately done at each host. A visitor comes and goes; a bot keeps coming, or keeps holding on."""

from typing import NamedTuple

import numpy as np

from floodwall.detection.tables import NOWHERE, Table
from floodwall.records.schema import Array

MAX_PAIRS = 1 << 19
VISITS_FADE, HELD_FADES = 10, 60  # seconds; the second covers connections whose end is never seen
INSISTENT = 5  # windows with a new connection, as they fade. One with only requests counts for less
REQUESTS_VISIT = 0.6
RUSH = 30  # new connections in one window, which make a sender insistent at once
HOARD = 16  # connections; a browser opens six
_HABIT = np.dtype([("seen", "f8"), ("visits", "f4"), ("held", "f4")])


class Conduct(NamedTuple):
    """Of each sender, in one window."""

    connections: Array
    requests: Array
    more_held: Array


class Habits:
    def __init__(self) -> None:
        self._table, self.clock = Table(_HABIT, MAX_PAIRS), 0.0

    def note(self, pairs: Array, conduct: Conduct) -> tuple[Array, Array]:
        """Return whether each sender is insistent, and how many connections it holds if that is a hoard."""
        self._table.make_room(lambda rows: rows["seen"])
        is_active = (conduct.connections > 0) | (conduct.requests > 0)
        slots = self._table.slots(pairs, admit=is_active)
        habits = self._table.rows[slots]
        idle, visit = self.clock - habits["seen"], np.where(conduct.connections > 0, 1, REQUESTS_VISIT * is_active)
        habits["seen"] = self.clock
        habits["visits"] = habits["visits"] * np.exp(-idle / VISITS_FADE) + visit
        habits["held"] = np.maximum(habits["held"] * np.exp(-idle / HELD_FADES) + conduct.more_held, 0)
        self._table.rows[slots] = habits
        self._table.rows[NOWHERE] = 0
        is_insistent = (habits["visits"] >= INSISTENT) | (conduct.connections >= RUSH)
        return is_insistent, habits["held"] * (habits["held"] >= HOARD)
