"""Which incidents are acted on, and for how long. Nothing is placed before it has been written down."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from queue import SimpleQueue
from typing import NamedTuple

from floodwall.detection.events import Event
from floodwall.detection.feeds import Feeds, Grace
from floodwall.detection.incidents import Incident
from floodwall.detection.tracker import Tracker
from floodwall.mitigation.orders import Actions, Flooded, Order
from floodwall.mitigation.rules import Rule
from floodwall.mitigation.running import Runner
from floodwall.monitoring.history.database import Database, StoreError
from floodwall.monitoring.history.entries import DAY, BanState
from floodwall.monitoring.history.ledger import Ban, Changes, Ledger, Placement
from floodwall.records.addresses import Target
from floodwall.service.daemon.placing import Placing
from floodwall.support.chores import Chore
from floodwall.support.clock import is_recent
from floodwall.support.progress import say
from floodwall.workspace.folder import Workspace

TURN, ADOPTION = 0.2, 2  # seconds; the second is between looks for bans whose owner has died
CALM_TURNS = 3  # one may be under way, one takes the wishes or results, and one writes what came of them
MAX_UNWRITTEN_DEEDS = 10_000


class Wish(NamedTuple):
    """An incident as it is now."""

    event: Event
    victim: Target
    rules: Sequence[Rule]
    mbps: float  # at its peak
    patience: float  # seconds for which its flood may go unseen
    is_live: bool


def wish_for(tracker: Tracker, incident: Incident, event: Event) -> Wish:
    is_live = is_recent(incident.last_seen / 1e6)
    return Wish(
        event, incident.target, incident.rules(), incident.peak().bits / 1e6, tracker.patience_with(incident), is_live
    )


class Bans:
    """If they are `fleeting`, nothing will be left to lift them, and so `close` does."""

    def __init__(
        self,
        workspace: Workspace,
        database: Database,
        actions: Actions,
        feeds: Feeds | None = None,
        fleeting: bool = False,
    ) -> None:
        self._actions, self._params, self._feeds, self._fleeting = actions, workspace.params.detect, feeds, fleeting
        self._ledger, self._changes, self._wishes = Ledger(database), Changes(), SimpleQueue[Wish]()
        self._bans: dict[str, Ban] = {}
        self._earliest: dict[str, float] = {}  # at which each may be lifted, by the monotonic clock
        self._interrupted: dict[str, Grace] = {}  # those that were adopted in the middle of a flood
        self._inherited: dict[str, list[Order]] = {}  # their routes and firewall rules
        self._unbanned: dict[str, Target] = {}  # open incidents whose ban the operator has lifted
        self._refused: dict[str, str] = {}  # what was last said of each open incident that got less than it asked
        self._is_closing, self._next_adoption = False, 0.0
        self.capped = self.in_force = self._turns = self._last_busy_turn = 0
        runner = Runner(workspace.root, self._params.hook_seconds)
        self.placing = Placing(runner, actions, self._ledger, self._changes, self._record)
        self.chore = Chore(self._turn, TURN)
        self.placing.wake = self.chore.wake

    def __len__(self) -> int:
        return len(self._bans)

    def follow(self, wish: Wish) -> None:
        if self._actions.programs:
            self._wishes.put(wish)
            self.chore.wake()

    def _record(self, incident: str, text: str) -> None:
        if len(self._changes.deeds) < MAX_UNWRITTEN_DEEDS:
            self._changes.deeds.append((incident, time.time(), text))
        with suppress(OSError):  # nobody may be reading
            say(f"{incident}: {text}")

    def _refuse(self, incident: str, why: str) -> None:
        if self._refused.get(incident) != why:
            self._refused[incident] = why
            self._record(incident, why)

    def _adopt(self) -> None:
        """A flood that was going on gets the time to be seen again."""
        bans, placements = self._ledger.adopt()
        for ban in (one for one in bans if one.incident not in self._bans and one.incident not in self._changes.bans):
            left = min(max(ban.until - time.time(), 0), ban.seconds)
            self._bans[ban.incident], self._earliest[ban.incident] = ban, time.monotonic() + left
            if ban.patience:
                self._interrupted[ban.incident] = Grace(ban.patience, self._params.min_ban_seconds, self._feeds)
                self._inherited[ban.incident] = [order for order in ban.orders if order.can_repeat]
        for placement in placements:
            self.placing.adopt(placement)
        self._next_adoption = math.inf if self._fleeting else time.monotonic() + ADOPTION

    def _begin(self, event: Event) -> Ban:
        least, recurrences = self._params.min_ban_seconds, 0
        with suppress(StoreError):
            recurrences = min(self._ledger.recurrences(event.victim), 20)
        seconds = min(least * 2**recurrences, max(DAY, least))
        self._earliest[event.id] = time.monotonic() + seconds
        return Ban(event.id, event.victim, seconds, time.time() + seconds, [], 0, self._fleeting)

    def _may_ban(self, wish: Wish) -> bool:
        event = wish.event
        if not wish.is_live:
            self._refuse(event.id, "No action, since this traffic is not of the present time.")
        elif not self._actions.own_parts(wish.victim):
            self._refuse(event.id, f"No action, since {event.victim} is not in detect.own_networks.")
        elif wish.victim.is_prefix and any(one.is_prefix and wish.victim.holds(one) for one in self._unbanned.values()):
            self._unbanned[event.id] = wish.victim
            self._refuse(event.id, "No action, since the operator has unbanned this flood.")
        else:
            with suppress(StoreError):
                return not self._ledger.was_released(event.id)
            return True
        return False

    def _grant(self, wish: Wish) -> None:
        event, ban = wish.event, self._bans.get(wish.event.id)
        if ban or (event.event != "end" and self._may_ban(wish)):
            flooded = Flooded(wish.victim, wish.rules, event.packets_per_second, wish.mbps, event.as_json())
            if orders := self._actions.orders(flooded):
                ban = self._bans[event.id] = self._changes.bans[event.id] = ban or self._begin(event)
                # A restart forgets the usual traffic, and cannot see a flood that its own rules now keep away.
                kept = self._inherited.get(event.id, [])
                ban.orders = list({order.key: order for order in (*orders, *kept)}.values())
            elif not ban:
                self._refuse(event.id, "No action, since none that is set applies. A prefix never goes to detect.hook.")
        if ban:
            ban.patience, self._changes.bans[event.id] = wish.patience * (event.event != "end"), ban
            self._interrupted.pop(event.id, None)
            self._earliest[event.id] *= event.reason != "dismissed"
        for known in (self._refused, self._unbanned) if event.event == "end" else ():
            known.pop(event.id, None)

    def _drop(self, incident: str) -> None:
        if self._bans.pop(incident, None):
            self._changes.bans[incident] = None
            for known in (self._earliest, self._interrupted, self._inherited, self._refused):
                known.pop(incident, None)

    def _is_over(self, ban: Ban) -> bool:
        has_ended = grace.is_over() if (grace := self._interrupted.get(ban.incident)) else not ban.patience
        is_due = has_ended and self._earliest[ban.incident] <= time.monotonic()
        return is_due or (self._is_closing and ban.ends_with_its_owner)

    def _wanted(self) -> dict[str, Placement]:
        """What is in force stays, and open incidents come next. A rule fits with all its exceptions, or not at all."""
        groups = [
            (ban, list(orders))
            for ban in self._bans.values()
            for _, orders in groupby(ban.orders, lambda one: one.group)
        ]
        admitted, used, capped = dict[str, Order](), Counter[str](), set[str]()
        for ban, orders in sorted(groups, key=lambda group: (not self.placing.has(group[1]), not group[0].patience)):
            action, more = orders[0].action, {order.key: order for order in orders if order.key not in admitted}
            if used[action] + len(more) <= self._actions.params.max_rules:
                admitted |= more
                used[action] += len(more)
            else:
                capped.add(ban.incident)
                self._refuse(ban.incident, "Not all of it is placed, since actions.max_rules are in force already.")
        self.capped = len(capped)
        # Of the bans that share an order, the latest speaks for it.
        return {
            one.key: Placement(one, ban.incident) for ban, orders in groups for one in orders if one.key in admitted
        }

    def _note_states(self) -> None:
        for ban in self._bans.values():
            placed = [order for order in ban.orders if self.placing.is_placed(order)]
            state: BanState = "not placed" if not placed else "dry run" if placed[0].is_trial else "banned"
            if state != ban.state:
                ban.state, self._changes.bans[ban.incident] = state, ban
        self.in_force = sum(ban.state == "banned" for ban in self._bans.values())

    def _turn(self) -> None:
        if time.monotonic() >= self._next_adoption:
            self._adopt()
        self.placing.take_results()
        for ban in list(filter(self._is_over, self._bans.values())):
            self._drop(ban.incident)
        while not self._wishes.empty():
            self._grant(self._wishes.get())
        with suppress(StoreError):
            for ban in filter(None, map(self._bans.get, self._ledger.released())):
                self._unbanned |= {ban.incident: Target.parse(ban.victim)} if ban.patience else {}
                self._drop(ban.incident)
        self._note_states()
        self.placing.note(wanted := self._wanted())
        try:
            if self._changes:
                self._ledger.write(self._changes)
                for written in (self._changes.bans, self._changes.placements, self._changes.deeds):
                    written.clear()
        finally:  # what is due is lifted even on a full disk
            self.placing.act(wanted)
            if self.placing.is_busy:
                self._last_busy_turn = self._turns + 1
            self._turns += 1

    def settle(self, seconds: float) -> None:
        """Wait until each command that is due has been tried once, but for no longer than this."""
        deadline, first_turn = time.monotonic() + seconds, self._turns
        while (
            time.monotonic() < deadline
            and self._turns < max(first_turn, self._last_busy_turn) + CALM_TURNS
            and (self._next_adoption or not self.chore.fault)
        ):
            self.chore.wake()
            time.sleep(0.01)

    def close(self, seconds: float) -> None:
        self.settle(seconds)
        if self._fleeting:
            self._is_closing = True
            self.settle(seconds)
        self.chore.stop(1)
