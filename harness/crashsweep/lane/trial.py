"""One trial: enqueue, start the workers, land each fault, watch to the horizon, look."""

import math
from collections import deque
from dataclasses import replace

from crashsweep.analysis.baseline.traffic import Answered, Sent
from crashsweep.analysis.checks.judge import CEASED, YET_TO_COME
from crashsweep.analysis.checks.liveness import left_a_mark, probe_limit, probe_ran, wants_probe
from crashsweep.faults.context import Condition, FaultContext, never
from crashsweep.faults.kinds import KINDS
from crashsweep.lane import calendar, moments
from crashsweep.lane.fault_context import context_of
from crashsweep.lane.messages import Blind, Care
from crashsweep.lane.run import Run
from crashsweep.lane.scheduler import Wait
from crashsweep.lane.script import Script
from crashsweep.lane.status import StatusReader
from crashsweep.lane.steps import StepPolicy
from crashsweep.lane.trigger import HeldOperation
from crashsweep.lane.watch import Watch
from crashsweep.model import shortcuts
from crashsweep.model.baseline import Baseline
from crashsweep.model.durations import spell
from crashsweep.model.history import Fired, History, Job, JobStatus, Operation
from crashsweep.model.plan import ENQUEUE, WEB, Plan
from crashsweep.model.secrets import redact
from crashsweep.model.thresholds import (
    FINE,
    HEARD_OFTEN,
    OVERTIME,
    REAL_LINGER,
    RUN_GAP,
    RUN_GAP_WHEN_OVER,
    STARTING,
)
from crashsweep.relay.connection import Connection
from crashsweep.workers.launcher import Process


class TrialScript(Script):
    def __init__(self, run: Run, plan: Plan, baseline: Baseline, care: Care) -> None:
        super().__init__(run, StepPolicy(baseline.pause))
        # A fault, and the watch after it, may each take a horizon.
        run.end_by((baseline.next_cycle - baseline.duration) / 3)
        self._plan, self._baseline, self._status = plan, baseline, StatusReader(run, baseline)
        self._pending = deque(i for i in plan.injections if i.point)
        self._endless = [h for i in plan.injections if (h := KINDS[i.fault.name].endless)]
        # The faults that have fired, and those of them that are not yet over.
        self._fired: list[FaultContext] = []
        self._active: list[FaultContext] = []
        # How often a fault that hits every attempt has fired.
        self._again = 0
        self._ended_at, self._polls = 0.0, 0
        self._working = self._probing = self._unsettled = self._stopped_early = False
        # Why a fault may have done nothing.
        self._doubts: list[str] = []
        self._care, self._blind = care, Blind()
        self._before_overtime: Blind | None = None
        self._watch = Watch(run, baseline, care, self._job_is_over)
        first = self._pending[0].point if self._pending else None
        self._moment = first.moment if first else None
        run.trigger.arm(None if self._moment else next(iter(self._pending), None))
        run.relay.exposed = any(KINDS[i.fault.name].damages_links for i in self._pending)

    def history(self) -> History:
        run = self._run
        used = {
            shortcuts.WARM: run.copied or run.supervisor.warmed,
            shortcuts.FEWER_POLLS: run.sandbox.fast and not self._care.everywhere,
            shortcuts.LATE: run.scheduler.late_from is not None or run.relay.pulsed,
            shortcuts.FOLDED: run.traffic.folded_repeats,
            shortcuts.TIGHT_LOOP: run.scheduler.looped,
            shortcuts.STOPPED_EARLY: self._stopped_early,
        }
        unmet = "the provider was to fail, but the request that was held never reached it"
        return replace(
            run.history(self._plan.id),
            unfired=tuple(injection.fault.id for injection in self._pending),
            unsettled=self._unsettled,
            polls=self._polls,
            shortcuts=tuple(sorted(name for name in used if used[name])),
            doubts=(*self._doubts, *([unmet] if run.sandbox.ledger.failure_due else [])),
            given_up=dict(run.sandbox.clock.given_up),
            late_from=run.scheduler.late_from,
        )

    def blind(self) -> Blind:
        watch = self._watch
        return self._before_overtime or replace(
            self._blind,
            windows=frozenset(watch.windows),
            skipped_a_beat=watch.skipped_a_beat,
            waited=self._blind.waited or watch.waited,
            marked=left_a_mark(self.history()),
        )

    async def enqueue(self) -> None:
        run, jobs = self._run, self._run.jobs.make(self._run.sandbox.target.jobs)
        hit = {injection.fault.process for injection in self._pending} & {ENQUEUE, WEB}
        if hit:
            run.observe("empty", [Job(job.names, job.ids, status=None) for job in run.jobs.all])
        await run.start_web()
        for index in jobs:
            await run.enqueue(index, may_fail=WEB in hit or (bool(hit) and index == 0))
        if twice := next((i.fault for i in self._plan.injections if not i.point), None):
            run.writer.add(Fired(run.now, twice.name, "after", ENQUEUE, ENQUEUE, ENQUEUE))
            before = run.traffic.messages
            # An enqueuer may well refuse the second copy.
            await run.enqueue(0, may_fail=True, again=True)
            if run.traffic.messages == before:
                self._doubts.append("the second `enqueue` ended without a request to any store")
        await run.scheduler.until(lambda: not self._active)
        if not run.sandbox.stores_down:
            run.observe("enqueued")

    async def work(self) -> None:
        run = self._run
        await run.scheduler.until(never, self._care.delay)
        self._working = True
        if self._moment:
            await moments.SCRIPTS[self._moment](run, self._pending[0], self._baseline)
        else:
            run.supervisor.start_all()
        if self._moment in ("start-up", "scheduled minute"):
            self._pending.popleft()
            run.trigger.arm(next(iter(self._pending), None))
        self._ended_at = run.now
        if self._plan.probe or self._moment == "empty poll":
            await Wait(lambda: not self._pending and not self._active, self._deadline)
            if not self._pending:
                await self._probe()
                run.observe("probed")
            return
        if await self._ends_early():
            if run.trigger.gave_up:
                return
            if self._exhausted():
                run.act("harness", "no limit to the attempts is in sight", "exhausted")
            else:
                self._stopped_early = True
        if missed := self._watch.missed:
            self._doubts.append(YET_TO_COME if missed < HEARD_OFTEN else CEASED)
        run.trigger.arm(None)
        self._polls, status = run.writer.polls_since_moved, self._status.now()
        self._unsettled = status == "waiting"
        polling = any(run.writer.has_polled(process.launch.name) for process in self._hurt())
        run.observe("final")
        differs = run.sandbox.fast and (self._unsettled or not self._status.as_clean())
        flagged = run.sandbox.fast and not self._status.as_clean(flags=True)
        self._blind = Blind(
            waited=(differs or flagged) and status != "gone",
            may_remember=differs and polling,
            flagged=flagged and polling,
        )
        if not self._unsettled:
            if wants_probe(self.history()):
                await self._probe()
        elif not (run.sandbox.real or self._endless) and self._status.made_its_effects():
            await self._overtime()

    async def _ends_early(self) -> bool:
        """Watch to the horizon. A fault that lands only after it gets a horizon of its own."""
        while not await Wait(self._over, self._deadline):
            pending = len(self._pending)
            await self._last_turns()
            if len(self._pending) == pending:
                return False
        return True

    async def _last_turns(self) -> None:
        run = self._run
        if run.sandbox.fast:
            if counting := self._watch.begin_round(last=True):
                await run.scheduler.until(lambda: not self._watch.counting, run.horizon)
            # What the last long step or those polls have set going is seen through.
            if counting or run.now - run.writer.last_moved < FINE:
                await run.scheduler.until(never, self._baseline.duration + STARTING)

    async def _overtime(self) -> None:
        """A job that has acted and is not finished may be stuck for good, or yet run again."""
        run, self._before_overtime = self._run, self.blind()
        run.act("harness", f"the clock jumps {spell(OVERTIME)}", "overtime")
        self._watch.in_overtime()
        since = len(run.writer.events)
        run.scheduler.leap(self, OVERTIME, self._baseline.idle_profile.longest_step)
        shapes = {point.shape for point in self._baseline.points if not (point.idle or point.reads)}

        def ran_again() -> bool:
            later = (each for each in run.writer.events[since:] if isinstance(each, Operation))
            return any(op.shape in shapes and (op.jobs or op.call) for op in later)

        if await run.scheduler.until(ran_again, run.horizon):
            self._doubts.append(
                f"the job had acted, was not finished after {spell(run.horizon)}, and ran again "
                "later. Set `horizon` to longer than its recovery takes"
            )

    def sent(self, connection: Connection, sent: Sent) -> None:
        self._watch.sent(sent)

    def answered(self, connection: Connection, sent: Sent, answer: Answered) -> None:
        self._watch.answered(connection, sent, answer)

    def fire(self, held: HeldOperation) -> None:
        run, fault, point = self._run, held.injection.fault, held.injection.point
        where = held.connection.process, fault.point, redact(held.sent.description.text)
        alone, idle = held.progress == run.writer.progress, bool(point and point.idle)
        run.writer.add(Fired(run.now, fault.name, fault.when, *where, alone, idle))
        run.traffic.count_afresh()
        if self._pending and self._pending[0] is held.injection:
            self._pending.popleft()
        again = bool((endless := KINDS[fault.name].endless) and endless.again)
        self._again += again
        run.trigger.arm(held.injection if again else next(iter(self._pending), None))
        context = context_of(run, held, self._status, self._doubts.append)
        self._fired.append(context)
        self._active.append(context)
        if fault.process == WEB:
            # They can then meet a job whose request has not yet committed.
            run.supervisor.start_all()
        run.scheduler.start(self._play_fault(context))

    async def _play_fault(self, context: FaultContext) -> None:
        kind = KINDS[context.fault.name]
        assert kind.script
        await kind.script(context)
        self._active.remove(context)
        self._run.relay.exposed &= bool(self._pending or self._active or self._endless)
        if not kind.lingers:
            context.mark(f"{context.fault.name} is over", "ended")
        if self._again <= 1:
            self._ended_at = self._run.now

    async def _probe(self) -> None:
        run, baseline, self._probing = self._run, self._baseline, True
        await run.enqueue_probe(may_fail=any(each.fault.process == WEB for each in self._fired))
        end = run.now + probe_limit(run.history("probe"), baseline) + 2 * baseline.duration
        while not probe_ran(run.history("probe"), baseline):
            if not await Wait(self._moves_on(), lambda: end):
                return
        # Its own effects count too.
        await run.scheduler.until(never, baseline.duration - baseline.latency + FINE / 10)

    def _moves_on(self) -> Condition:
        progress = self._run.writer.progress
        return lambda: self._run.writer.progress != progress

    def _watch_job(self) -> tuple[JobStatus | None, float]:
        status, longest = self._status.if_paused(), math.inf
        if self._working:
            longest = self._watch.next_step(status, busy=bool(self._active) or self._probing)
        return "resting" if self._active and status in ("done", "gone") else status, longest

    def _gap_after(self, still: float) -> float:
        if self._care.everywhere or self._watch.in_a_window:
            return 0
        if self._status.if_paused() in ("done", "gone"):
            return min(4 * still, RUN_GAP_WHEN_OVER)
        return min(still / 2, RUN_GAP)

    def _hurt(self) -> list[Process]:
        return [context.process for context in self._fired if not context.process.ended]

    def _job_is_over(self) -> bool:
        status = self._status.if_paused()
        if status == "gone":
            return not self._hurt()
        return status in ("done", "resting") and self._status.as_clean(flags=True)

    def _deadline(self) -> float:
        if self._active:
            return math.inf
        # Only an attempt after the horizon shows that retrying has not ended there.
        horizon = self._run.horizon
        watched = horizon * (2 if self._endless else 1) + calendar.slack(horizon)
        return self._ended_at + self._baseline.duration + watched

    def _over(self) -> bool:
        return self._run.trigger.gave_up or (
            not self._active
            and (self._exhausted() or (self._run.sandbox.real and self._looks_over()))
        )

    def _exhausted(self) -> bool:
        calls, limit = len(self._run.sandbox.ledger.calls), self._run.sandbox.target.limits.attempts
        return any(
            (self._again if endless.again else calls) >= (limit or endless.attempts)
            for endless in self._endless
        )

    def _looks_over(self) -> bool:
        """Real time is too dear to watch a job that is over.

        That is safe only if no process that a fault hit is left, since no look at a store can see
        a timer in memory.
        """
        run, baseline = self._run, self._baseline
        early = run.now < self._ended_at + baseline.latency + REAL_LINGER
        if early or run.quiet < REAL_LINGER + baseline.pause:
            return False
        if run.webhooks.pending or any(i.point and i.point.idle for i in self._pending):
            return False
        if not all(context.process.ended for context in self._fired):
            return False
        status = self._status.if_paused()
        return (
            bool(self._fired) if status == "gone" else status == "done" and self._status.as_clean()
        )
