"""The daemon's main thread: from steps to events, and from those to everything that follows them."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import msgspec

from floodwall.detection.events import Event
from floodwall.detection.feeds import Grace
from floodwall.detection.live_records import LiveRecords
from floodwall.detection.quiets import Quiet, Quiets
from floodwall.detection.tracker import Resumed
from floodwall.detection.watch import Watch
from floodwall.detection.windows import TICK, Step
from floodwall.monitoring.history.details import Stored
from floodwall.monitoring.history.entries import Deed
from floodwall.monitoring.log import TrafficLog
from floodwall.records.addresses import Target
from floodwall.service.daemon.bans import Wish, wish_for
from floodwall.service.daemon.journal import Journal, by_the_wall_clock
from floodwall.service.daemon.keeper import Keeper
from floodwall.support.clock import is_recent, steady

REFRESHED_A_SECOND = 100  # open incidents; more take turns


@dataclass
class Engine:
    watch: Watch
    keeper: Keeper
    log: TrafficLog
    announce: Callable[[Event], None]
    act: Callable[[Wish], None]
    model: str | None = None
    told: Counter[str] = field(default_factory=Counter)  # events, by kind
    lag: float = 0  # seconds from the end of the last window to its verdict
    last_step: float | None = None  # by the monotonic clock

    def __post_init__(self) -> None:
        self._records, self._journals = LiveRecords(self.watch), dict[str, Journal]()
        self._interrupted: dict[str, tuple[Stored, Grace]] = {}
        self._dismissed, self._own_quiets = dict[str, list[Quiet]](), dict[str, list[Quiet]]()
        self._clock, self._refreshed = 0, 0.0

    def resume(self, interrupted: Iterable[Stored], longest_silence: float) -> None:
        for stored in interrupted:
            entry = stored.entry
            self._interrupted[entry.id] = (
                stored,
                Grace(stored.details.patience, longest_silence, self.watch.tracker.feeds),
            )
            resumed = Resumed(entry.id, round(entry.onset * 1e6), stored.details.course.copy())
            self.watch.tracker.resumed[Target.parse(entry.victim)] = resumed
            self.keeper.keep(stored, at_once=False)

    def end_what_is_not_seen_again(self) -> None:
        """Another thread calls this, since the input may not even have begun."""
        for stored, grace in list(self._interrupted.values()):
            entry, details, is_dismissed = stored.entry, stored.details, stored.entry.id in self.keeper.dismissed
            if not is_dismissed and not grace.is_over():
                continue
            # The engine takes it from there too, and only one of the two can get it.
            if self.watch.tracker.resumed.pop(Target.parse(entry.victim), None) is not None:
                del self._interrupted[entry.id]
                reason = "dismissed" if is_dismissed else "not seen again"
                event = msgspec.structs.replace(details.event, event="end", time=time.time(), reason=reason)
                timeline = [*details.timeline, Deed(event.time, f"It ended ({reason}).")]
                entry = msgspec.structs.replace(entry, ended=event.time, reason=reason)
                details = msgspec.structs.replace(details, event=event, timeline=timeline)
                self.keeper.keep(Stored(entry, details, stored.quiets), at_once=True)
                self.told["end"] += 1
                self.announce(event)

    def _keep(self, journal: Journal, event: Event, at_once: bool) -> None:
        self.keeper.keep(journal.stored(event, self.watch.tracker.patience_with(journal.incident)), at_once)

    def _act(self, journal: Journal, event: Event) -> None:
        journal.incident.has_new_rules, journal.acted_at = False, journal.incident.peak().bits
        self.act(wish_for(self.watch.tracker, journal.incident, event))

    def _journal_of(self, event: Event) -> tuple[Journal, bool]:
        """And whether the event is news."""
        if journal := self._journals.get(event.id):
            what = f"It ended ({event.reason})." if event.reason else f"{event.vector} joined in."
            journal.tell(event.time, what)
            return journal, True
        before, _ = self._interrupted.pop(event.id, (None, None))
        journal = self._journals[event.id] = Journal(self.watch.tracker.find(event.id), self.model, before)
        journal.tell(event.time, "It was seen again after a restart." if before else f"It opened, as {event.vector}.")
        return journal, not before or not set(event.vectors) <= set(before.entry.vectors)

    def _take(self, event: Event) -> None:
        event, is_news = by_the_wall_clock(event), True
        if event.event != "notice":
            journal, is_news = self._journal_of(event)
            event = (
                msgspec.structs.replace(event, event="update") if journal.before and event.event == "start" else event
            )
            self._act(journal, event)
            self._keep(journal, event, at_once=True)
            if event.event == "end":
                del self._journals[event.id]
        if is_news:
            self.told[event.event] += 1
            self.announce(event)

    def _heed_the_operator(self) -> None:
        if (dismissed := self.keeper.dismissed) is self._dismissed:
            return
        self._dismissed = dismissed
        for journal in [one for incident, one in self._journals.items() if incident in dismissed]:
            self._own_quiets[journal.incident.id] = journal.quiets()  # the stored ones are some seconds old
            self._take(self.watch.tracker.end(journal.incident, self._clock, "dismissed"))
        self._own_quiets = {key: quiets for key, quiets in self._own_quiets.items() if key in dismissed}
        self.watch.quiets = Quiets(dismissed | self._own_quiets)

    def _refresh(self, journal: Journal) -> None:
        incident = journal.incident
        event = by_the_wall_clock(incident.event("update", self._clock, self.watch.tracker.link))
        if has_new_rules := incident.has_new_rules:
            journal.tell(event.time, "Its rule was widened, since the flood had changed.")
        if has_new_rules or incident.peak().bits > 1.05 * journal.acted_at:  # which may now call for a blackhole
            self._act(journal, event)
        self._keep(journal, event, at_once=has_new_rules)
        self._journals[incident.id] = self._journals.pop(incident.id)  # to the back of the queue

    def _follow_up(self, step: Step) -> None:
        journals = list(self._journals.values())
        if step.window and self.watch.last:
            self.lag = max(steady() - (step.window.start + TICK) / 1e6, 0) if is_recent(step.clock / 1e6) else 0
            self._records.note([journal.incident.target for journal in journals])
            for journal in journals:
                journal.sample(self.watch.last, self._records)
        for batch in self._records.batches(step):
            self.log.offer(batch)
        if is_due := time.monotonic() - self._refreshed > 1:
            self._refreshed = time.monotonic()
        for place, journal in enumerate(journals):
            if journal.incident.has_new_rules or (is_due and place < REFRESHED_A_SECOND):
                self._refresh(journal)

    def step(self, step: Step) -> None:
        """A live input that stops says nothing of the flood, so its incidents stay open for the next start."""
        self._heed_the_operator()
        self._clock, self.last_step = max(step.clock, self._clock * (not step.paused)), time.monotonic()
        for event in self.watch.events(replace(step, paused=step.paused and not is_recent(step.clock / 1e6))):
            self._take(event)
        self.watch.tracker.forget_before(step.clock)
        self._follow_up(step)

    def finish(self) -> None:
        for batch in self._records.last_batches():
            self.log.offer(batch)
        for journal in list(self._journals.values()):
            self._refresh(journal)
