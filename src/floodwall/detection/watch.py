"""Both models over a stream of windows."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import polars as pl

from floodwall.detection.events import Event
from floodwall.detection.evidence import Observer, as_columns, no_opinion
from floodwall.detection.lists import NO_LISTS, Lists
from floodwall.detection.tracker import Tracker
from floodwall.detection.windows import GRACE, TICK, Step, steps_over
from floodwall.records.flows import Flows
from floodwall.records.schema import Array, Columns
from floodwall.runtime.bundle import Bundle


@dataclass(frozen=True)
class Verdicts:
    flows: Flows
    reasons: Array  # why each is dropped, or None
    usable: Array | None = None  # a record file may have rows that cannot be judged

    def frame(self) -> pl.DataFrame:
        reason = pl.Series("reason", self.reasons.tolist(), pl.String)
        verdict = pl.when(reason.is_null()).then(pl.lit("forward")).otherwise(pl.lit("drop"))
        frame = self.flows.context().with_columns(verdict=verdict, reason=reason)
        if self.usable is None:
            return frame
        judged = frame.select(pl.when(pl.Series(self.usable)).then(pl.all()))
        return judged.with_columns(pl.col("verdict").fill_null("invalid"))


class Watch:
    def __init__(self, bundle: Bundle, hold_seconds: float, lists: Lists = NO_LISTS) -> None:
        self._victim = bundle.victim_model
        self.tracker = Tracker(lists, hold_seconds)

        def flagged(core: Columns) -> Array:
            return bundle.model.score(core) > bundle.threshold

        self._observer = Observer(flagged if bundle.manifest.victim.uses_record_model else no_opinion, lists)

    def events(self, step: Step) -> Iterator[Event]:
        if (window := step.window) and (rows := self._observer.rows(window)):
            yield from self.tracker.expire(window.start, False)
            yield from self.tracker.judge(window, rows, self._victim.score(as_columns(rows)))
            for row in rows:
                self._observer.learn(row, window, self.tracker.under_attack(row))
        yield from self.tracker.expire(step.clock, step.paused)
        if step.paused:
            self._observer.restart()

    def run(self, steps: Iterable[Step], verdicts: bool = False) -> Iterator[Event | Verdicts]:
        """Events as they are raised and, if asked, each finished flow's verdict."""
        waiting: deque[Flows] = deque()
        for step in steps:
            yield from self.events(step)
            if verdicts and step.finished is not None:
                waiting.append(step.finished)
            # A full table lets flows go before their window has been judged.
            while waiting and abs(step.clock - waiting[0].start[-1]) > 2 * (TICK + GRACE):
                yield Verdicts(flows := waiting.popleft(), self.tracker.drop_reasons(flows))
                self.tracker.forget_before(int(flows.start[-1]))
            if not verdicts:
                self.tracker.forget_before(step.clock)
        yield from (Verdicts(flows, self.tracker.drop_reasons(flows)) for flows in waiting)

    def over(self, packets: Array, verdicts: bool = False) -> Iterator[Event | Verdicts]:
        """`run`, for packets that are already in memory."""
        return self.run(steps_over(packets), verdicts)
