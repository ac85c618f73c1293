"""The long watch of an idle worker, which hears the requests that no timer brings."""

import math
from collections import Counter
from collections.abc import Mapping

from crashsweep.analysis.baseline.traffic import Sent
from crashsweep.lane import calendar
from crashsweep.lane.idle_run import IdleScript
from crashsweep.lane.run import Run
from crashsweep.lane.watch import Polls
from crashsweep.model.baseline import Errand, RequestKind, Watched
from crashsweep.model.history import JobStatus
from crashsweep.model.thresholds import HEAD_START, STARTING
from crashsweep.relay.connection import Connection


class IdleWatch(IdleScript):
    """With `polling`, the workers keep their own pace and cron skips no run."""

    def __init__(self, run: Run, *, polling: bool, awaited: Mapping[RequestKind, float]) -> None:
        super().__init__(run)
        self._polling, self._polls, self._awaited = polling, Polls(run, 0), dict(awaited)
        self._from, self._last_polled = math.inf, 0
        self._heard: dict[RequestKind, set[int]] = {}
        self._later: dict[RequestKind, set[int]] = {}
        self._errands: Counter[Errand] = Counter()

    def record(self) -> Watched:
        self._run.play(self, self._play())
        return Watched(self._profile(), self._heard, self._last_polled, self._errands, self._later)

    def sent(self, connection: Connection, sent: Sent) -> None:
        paced = self._as_meant or connection.role in self._run.sandbox.target.schedules
        # What comes later is held to the first watch, so it counts once that one had begun.
        if self._run.now >= self._from + (0 if paced else HEAD_START):
            kinds = sent.kinds() - self._run.classifier.profile.regular
            for kind in kinds:
                self._awaited.pop(kind, None)
                (self._heard if paced else self._later).setdefault(kind, set()).add(self._minute)
            self._errands.update(sent.errands(kinds) if paced else ())

    @property
    def _minute(self) -> int:
        return int(self._run.sandbox.clock.wall() // 60)

    @property
    def _as_meant(self) -> bool:
        return not (self._polling and self._polls.over)

    @property
    def _in_doubt(self) -> bool:
        return any(minute >= self._last_polled for minute in self._awaited.values())

    def run_gap(self) -> float:
        return 0 if self._polling else super().run_gap()

    def _watch_job(self) -> tuple[JobStatus | None, float]:
        wall, wakings = self._run.sandbox.clock.wall(), self._run.classifier.profile.wakings
        if self._as_meant:
            self._last_polled = self._minute
        elif self._in_doubt:
            # Half the day's steps, so as not to cause again what their length did.
            wakings *= 2
        return None, min(self._polls.next_step(), calendar.by_the_minute(wall, wakings))

    async def _play(self) -> None:
        run = self._run
        await self._start()
        self._from = run.now + STARTING
        self._polls = Polls(run, run.sandbox.target.limits.polls if self._polling else 0)
        # A trial outlasts its horizon, and the minutes of one day stand for those of the next.
        span = max(run.horizon, min(2 * run.horizon, calendar.DAY)) + STARTING
        await self._wait(run.scheduler.until(self._heard_enough, span + HEAD_START * self._polling))

    def _heard_enough(self) -> bool:
        """The day by the minute skips some runs of cron, so only this watch can hear them all."""
        cron = self._run.sandbox.target.schedules
        return not (self._as_meant or self._in_doubt or cron)
