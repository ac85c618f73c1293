"""A job with no fault."""

import math
import time
from collections import Counter
from functools import lru_cache
from itertools import pairwise

from crashsweep.analysis.baseline.jobs import attribute
from crashsweep.analysis.baseline.moments import calendar_minute
from crashsweep.analysis.baseline.points import claim_of, job_operations
from crashsweep.analysis.baseline.traffic import Answered, Sent
from crashsweep.faults.context import never
from crashsweep.lane import calendar, observe
from crashsweep.lane.changes import Changes
from crashsweep.lane.recording import RecordingScript
from crashsweep.lane.run import Run
from crashsweep.lane.scheduler import Wait
from crashsweep.model.baseline import Recording, Trace
from crashsweep.model.durations import spell
from crashsweep.model.errors import CannotRun
from crashsweep.model.exchange import Call
from crashsweep.model.history import History, JobStatus, Operation, Place
from crashsweep.model.plan import ENQUEUE, WORKER
from crashsweep.model.secrets import redact
from crashsweep.model.thresholds import FINE, LONG_WAIT, MAX_POINTS, REAL_QUIET, RENEWALS, STARTING
from crashsweep.relay.connection import Connection
from crashsweep.workers.supervisor import ended_badly


class CleanRun(RecordingScript):
    """With `pause` known from an earlier run, this one is short, and a second job follows it."""

    def __init__(self, run: Run, silence: float, pause: float | None) -> None:
        super().__init__(run, silence)
        self._pause, self._began = pause, time.monotonic()
        # The operations by the time that the last job was enqueued.
        self._next_check = self._progress = 0
        self._traces: list[tuple[int, tuple[Trace, ...]]] = []
        self._contents: list[tuple[int, dict[str, Place]]] = []
        self._read_at = self._fine_until = -1.0
        # While the first job is with the workers.
        self._working = False
        self._changes: Changes
        self._first_cycle: History | None = None
        self._next_cycle = math.inf

    def record(self) -> Recording:
        run = self._run
        run.play(self, self._play())
        history = self._first_cycle or run.history("clean run")
        times = [operation.at for operation in job_operations(history.before_probe().events)]
        return Recording(
            history=history,
            traces=tuple(self._traces),
            services=frozenset(run.traffic.services),
            busiest=run.sandbox.clock.busiest,
            pause=max((later - earlier for earlier, later in pairwise(times)), default=0),
            idle_writes=self._changes.idle_writes(),
            mute_writes=self._changes.mute_writes(),
            queue=frozenset(self._changes.queue),
            changes=tuple(self._changes.made),
            echoed=frozenset(run.jobs.echoed),
            contents=tuple(self._contents),
            logs=run.logs(),
            copied=bool(run.sandbox.warm and run.sandbox.warm.copies),
            next_cycle=self._next_cycle,
        )

    def sent(self, connection: Connection, sent: Sent) -> None:
        if not sent.idle:
            self._inspect_now_and_then(connection)

    def answered(self, connection: Connection, sent: Sent, answer: Answered) -> None:
        if self._working:
            self._changes.note(connection, sent, answer)

    def resting(self) -> None:
        if self._working:
            super().resting()
        if self._working and self._run.writer.progress >= self._next_check:
            self._next_check = self._run.writer.progress * 9 // 8 + 1
            self._check_that_it_ends()

    def _watch_job(self) -> tuple[JobStatus | None, float]:
        """The job itself may be one that the calendar or a count brings."""
        run, profile = self._run, self._run.classifier.profile
        if run.now < self._fine_until:
            return None, FINE
        if (profile.minutes or profile.counted) and run.writer.progress == self._progress:
            return None, calendar.by_the_minute(run.sandbox.clock.wall(), profile.wakings)
        return None, math.inf

    def _check_that_it_ends(self) -> None:
        run, events = self._run, self._run.writer.events
        if run.writer.progress < RENEWALS:
            return
        run.sandbox.check_refusals()
        own = [e for e in events if isinstance(e, Operation) and e.role != ENQUEUE]
        times = Counter((op.shape, op.reply) for op in own if op.jobs or op.call)
        (shape, _), count = times.most_common(1)[0] if times else (("", ""), 0)
        if not (alike := [op for op in own if op.shape == shape]):
            return
        repeats = f"{alike[0].name} has come {count:,} times in {spell(run.now)}"
        slow = time.monotonic() - self._began > run.sandbox.target.limits.computing
        paced = (
            count >= RENEWALS and alike[-1].at - alike[0].at > RENEWALS and alike[-1] in own[-99:]
        )
        if len(own) > MAX_POINTS and len(job_operations(events)) > MAX_POINTS:
            how = f"has not ended the job after {MAX_POINTS:,} points, the limit: {repeats}"
        elif slow and paced and not run.sandbox.ledger.effects:
            how = (
                f"does not end the job, even with no fault: {repeats}, with no effect so far. If "
                "the job is just long, raise `computing` under [limit]"
            )
        else:
            return
        raise ended_badly(run.supervisor.processes[alike[-1].process], how)

    def _paused(self) -> None:
        self._inspect_all()
        run, writer = self._run, self._run.writer
        self._traces.append((len(writer.events), observe.traces(run.sandbox, run.jobs.all)))
        if self._read_at != writer.last_moved:
            self._read_at = writer.last_moved
            self._contents.append((len(writer.events), observe.contents(run.sandbox)))

    async def _play(self) -> None:
        run = self._run
        await run.start_web()
        for index in run.jobs.make(run.sandbox.target.jobs):
            await run.enqueue(index)
        run.observe("enqueued")
        self._changes, self._working = Changes(run), True
        run.supervisor.start_all()
        await self._to_the_end()
        if not (daily := self._brought_by_the_calendar()):
            await self._past_the_horizon()
        self._paused()
        self._changes.finish()
        run.observe("final")
        for delivery in run.webhooks.deliveries:
            if delivery.last and not delivery.accepted:
                said = f"{delivery.last}: {' '.join(delivery.last.body.split())[:300]}"
                how = f"never accepted the webhook {delivery.hook.name} ({redact(said)})"
                raise run.web.trouble(how)
        if self._pause is not None:
            self._working = False
            await self._just_after_a_claim()
            await run.enqueue_probe()
            await self._to_the_end()
        elif daily:
            await self._see_whether_it_comes_again()

    def _brought_by_the_calendar(self) -> bool:
        history, minutes = self._run.history("look"), self._run.classifier.profile.minutes
        if not (minutes and (effects := history.effects())):
            return False
        waited = min([effects[0].at, *(op.at for op in job_operations(history.events))])
        return bool(calendar_minute(history.began, waited, minutes))

    async def _past_the_horizon(self) -> None:
        """What a trial will see there must be known to need no fault."""
        run, end = self._run, self._run.now
        if run.sandbox.real or not (slack := calendar.slack(run.horizon)):
            return
        await self._wait(run.scheduler.until(never, slack))
        for calls in attribute(run.history("look"), run.classifier.profile):
            last: dict[str, Call] = {}
            for call in (each for each in calls if each.outcome == "effect"):
                before, last[call.route] = last.get(call.route, call), call
                # The very same request is a duplicate, which the checks of a clean run report.
                anew = (call.key, call.fields) != (before.key, before.fields)
                if anew and call.at >= end and call.at - before.at > run.horizon / 2:
                    raise CannotRun(
                        f"with no fault, {call.route} took effect again as the horizon ended. That "
                        "may be a duplicate or the job's next cycle. Let `enqueue` make a job that "
                        "comes once, or set a longer `horizon` to have it judged as a duplicate"
                    )

    async def _see_whether_it_comes_again(self) -> None:
        """A trial is watched for longer than this run was, and must not take that for a repeat."""
        run, ledger = self._run, self._run.sandbox.ledger
        self._first_cycle, self._working = run.history("clean run"), False
        effects, self._progress = self._first_cycle.effects(), run.writer.progress
        again = effects[0].at + calendar.DAY
        if again > run.now:
            await run.scheduler.until(never, again + 60 - run.now)
        if len(ledger.effects) > len(effects):
            self._next_cycle = again - 60

    async def _just_after_a_claim(self) -> None:
        """A job that comes now waits the longest to be picked up."""
        run = self._run
        claim = claim_of(run.history("claim").each(Operation), WORKER)

        def asked() -> int:
            return sum(made[claim or ""] for made in run.traffic.requests.values())

        if claim and not run.sandbox.real:
            before, self._fine_until = asked(), run.now + STARTING
            await run.scheduler.until(lambda: asked() > before, run.horizon * LONG_WAIT)

    async def _to_the_end(self) -> None:
        run, events, pause = self._run, self._run.writer.events, self._pause
        start, first, self._progress = run.now, len(events), run.writer.progress

        @lru_cache(1)
        def last_moved(count: int) -> float:
            """When the job last did something new, or wrote again, as it does to renew a lease."""
            recent = events[first:count]
            writes = [e for e in recent if isinstance(e, Operation) and e.jobs and not e.reads]
            moves = [*job_operations(recent), *(op for op in writes if op.role != ENQUEUE)]
            return max((operation.at for operation in moves), default=0)

        def deadline() -> float:
            short = run.sandbox.real or run.jobs.all[-1].probe
            if pause is not None and short and (moved := last_moved(len(events))):
                return min(moved + 2 * pause + REAL_QUIET, start + 2 * run.horizon)
            return start + run.horizon

        await self._wait(Wait(never, deadline))
