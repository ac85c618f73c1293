"""One trial: enqueue, start the workers, land each fault, watch to the horizon, look."""

import math
from collections import deque
from dataclasses import replace

from crashsweep.analysis.baseline import digests
from crashsweep.analysis.baseline.status import memory
from crashsweep.analysis.checks.liveness import died_idle, replaced
from crashsweep.lane import observe as stores
from crashsweep.lane.faults import KINDS, Hit
from crashsweep.lane.history_writer import Catch
from crashsweep.lane.job_source import enqueue, probe
from crashsweep.lane.scheduler import Scheduler
from crashsweep.lane.seen import SeenStates
from crashsweep.lane.tasks import Wait
from crashsweep.lane.watch import Look, Watch
from crashsweep.model import shortcuts, thresholds
from crashsweep.model.history import Fired, History, Job
from crashsweep.model.names import EVERY_ATTEMPT
from crashsweep.model.plan import ENQUEUE, Injection, Plan
from crashsweep.model.thresholds import REAL_LINGER
from crashsweep.workers.supervisor import new_job

_ATTEMPTS = {
    "always-kill": thresholds.KILLS,
    "always-timeout": thresholds.TIMEOUTS,
    "always-500": thresholds.FAILED_CALLS,
}


class Trial:
    def __init__(self, stage: Scheduler, plan: Plan, lessons: SeenStates) -> None:
        assert stage.baseline
        self._stage, self._plan, self._baseline = stage, plan, stage.baseline
        self._pending = deque(i for i in plan.injections if i.point)
        self._names = {injection.fault.name for injection in plan.injections}
        self._in_enqueue = any(i.fault.process == ENQUEUE and i.point for i in plan.injections)
        # How often a fault that hits every attempt has fired.
        self._again = 0
        self._ended_at, self._looked = 0.0, -1.0
        self._unsettled = False
        self._polls = 0
        # Processes that a fault hit and that may remember the job, and the faults not yet over.
        self._hit: list[Hit] = []
        self._active: list[str] = []
        polls = stage.rig.target.limits.polls
        self.watch = Watch(stage.recorder, self._look, lessons, stage.horizon, polls)
        self.shortcuts: set[str] = set()
        stage.on_catch = self._fire
        self._arm()

    def history(self) -> History:
        stage = self._stage
        used = {
            shortcuts.LATE: stage.late_from is not None,
            shortcuts.POLL_LIMIT: stage.fast and self._unsettled,
            shortcuts.FOLDED: stage.recorder.folded_repeats,
            shortcuts.TIGHT_LOOP: stage.looped,
            shortcuts.COARSE_REPLAY: stage.pace.coarse,
        }
        names = self.shortcuts | self.watch.shortcuts | {name for name in used if used[name]}
        unmet = "the provider was to fail, but the request that was held never reached it"
        return replace(
            stage.history(self._plan.id),
            unfired=tuple(injection.fault.id for injection in self._pending),
            unsettled=self._unsettled,
            polls=self._polls,
            shortcuts=tuple(sorted(names)),
            doubts=(*stage.doubts, *([unmet] if stage.rig.ledger.failure_due else [])),
            given_up=dict(stage.rig.clock.given_up),
            late_from=stage.late_from,
        )

    async def produce(self) -> None:
        stage, jobs = self._stage, self._stage.recorder.jobs
        jobs += [new_job() for _ in range(stage.rig.target.jobs)]
        if self._in_enqueue:
            unborn = [Job(job.names, job.ids, status=None) for job in jobs]
            stage.recorder.add(stores.observe(stage.rig, unborn, "empty"))
        for index in range(len(jobs)):
            await enqueue(stage, index, may_fail=self._in_enqueue and index == 0)
        if "duplicate" in self._names:
            stage.recorder.add(Fired(stage.now, "duplicate", "after", ENQUEUE, ENQUEUE, ENQUEUE))
            first, known = jobs[0], set(stage.crew.processes)
            # An enqueuer may well refuse the second copy.
            await enqueue(stage, 0, may_fail=True)
            jobs[0] = replace(jobs[0], names=first.names, status=first.status)
            if not any(
                stage.recorder.requests[name] for name in stage.crew.processes.keys() - known
            ):
                stage.doubts.append("the second `enqueue` ended without a request to any store")
        await stage.until(lambda: not stage.faults_active)
        if not stage.stores_down:
            stage.recorder.add(stores.observe(stage.rig, jobs, "enqueued"))

    async def work(self) -> None:
        stage = self._stage
        stage.watch = self._longest_step
        stage.crew.start_all()
        self._ended_at = stage.now
        if self._plan.probe:
            await Wait(lambda: not self._pending and not stage.faults_active, self._deadline)
            if not self._pending:
                await probe(stage)
            return
        await Wait(self._over, self._deadline)
        stage.recorder.armed = None
        self._polls = self.watch.polls
        self.watch.close(stage.now)
        self._unsettled = stage.standing_now() == "waiting"
        stage.recorder.add(stores.observe(stage.rig, stage.recorder.jobs, "final"))
        if wants_probe(self.history()) and not self._unsettled:
            await probe(stage)

    def _longest_step(self) -> float:
        stage, clock = self._stage, self._stage.rig.clock
        if stage.stores_down:
            return math.inf
        deadline = stage.tasks.next_deadline()
        return self.watch.longest(stage.now, clock.wall(), deadline, looping=bool(clock.loopers))

    def _look(self) -> Look:
        stage, baseline = self._stage, self._baseline
        standing = stage.standing_now()
        history, contents = stage.history("look").before_probe(), stores.contents(stage.rig)
        digest = digests.exact(history, contents, baseline, stage.rig.clock.wall())
        # No look shows what an open transaction holds. Only what its process has done can say.
        holding = {c.process for c in stage.relay.connections() if c.in_transaction and c.open}
        awake = [p.name for p in stage.crew.live() if not p.frozen]
        known = memory(history.events, [*awake, *holding])
        roles = sorted(stage.crew.processes[name].role for name in awake)
        stored = digest and repr((digest, roles, self._active, bool(holding) and known))
        return Look(
            standing=standing,
            as_clean=digests.substance(history, contents, baseline) in baseline.ends,
            stored=stored,
            known=stored and repr((stored, known)),
            remembered=bool(known),
            hurt=any(hit.process.name in awake for hit in self._hit),
        )

    def _arm(self, injection: Injection | None = None) -> None:
        recorder = self._stage.recorder
        recorder.armed = injection or (self._pending[0] if self._pending else None)
        if recorder.armed:
            fault = recorder.armed.fault
            recorder.at_request = fault.when == "before" or KINDS[fault.name].at_request

    def _fire(self, catch: Catch) -> None:
        stage, fault = self._stage, catch.injection.fault
        process = stage.crew.processes[catch.connection.process]
        alone = catch.progress == stage.progress
        stage.recorder.add(
            Fired(
                stage.now, fault.name, fault.when, process.name, fault.point, catch.operation, alone
            )
        )
        stage.recorder.count_afresh()
        if self._pending and self._pending[0] is catch.injection:
            self._pending.popleft()
        again = KINDS[fault.name].again
        self._again += again
        self._arm(catch.injection if again else None)
        self._hit.append(Hit(stage, fault, process, catch.connection, catch.request))
        stage.faults_active += 1
        stage.tasks.start(self._run(self._hit[-1]))

    async def _run(self, hit: Hit) -> None:
        stage = self._stage
        self._active.append(hit.fault.name)
        await KINDS[hit.fault.name].run(hit)
        self._active.remove(hit.fault.name)
        stage.faults_active -= 1
        if hit.fault.name != "always-timeout":
            stage.act(hit.process.name, f"{hit.fault.name} is over", "ended")
        if self._again <= 1:
            self._ended_at = stage.now

    def _deadline(self) -> float:
        stage = self._stage
        if stage.faults_active:
            return math.inf
        # Only an attempt after the horizon shows that retrying has not ended there.
        repeats = self._names.intersection(EVERY_ATTEMPT)
        return self._ended_at + self._baseline.duration + stage.horizon * (2 if repeats else 1)

    def _over(self) -> bool:
        stage = self._stage
        if stage.faults_active:
            return False
        for name in self._names.intersection(EVERY_ATTEMPT):
            attempts = self._again if KINDS[name].again else len(stage.rig.ledger.calls)
            if attempts >= (stage.rig.target.limits.attempts or _ATTEMPTS[name]):
                stage.act("harness", "no limit to the attempts is in sight", "exhausted")
                return True
        if stage.real and self._looks_over():
            self.shortcuts.add(shortcuts.STOPPED_EARLY)
            return True
        return False

    def _looks_over(self) -> bool:
        """Real time is too dear to watch a job that is over.

        That is safe only if no process that a fault hit is left, since no look at a store can see
        a timer in memory.
        """
        stage = self._stage
        if stage.quiet < REAL_LINGER + self._baseline.pause:
            return False
        if stage.now < self._ended_at + self._baseline.latency + REAL_LINGER:
            return False
        if any(i.point and i.point.idle for i in self._pending):
            return False
        if not all(hit.process.ended for hit in self._hit):
            return False
        standing = stage.standing()
        if standing == "gone":
            return bool(self._hit)
        if standing != "done" or self._looked == stage.recorder.last_news:
            return False
        self._looked = stage.recorder.last_news
        return self._look().as_clean


def wants_probe(history: History) -> bool:
    """The faults have ended, and the worker that they hit is the one that must go on."""
    fired = list(history.each(Fired))
    kinds = [KINDS.get(event.fault) for event in fired if event.process != ENQUEUE]
    probed = bool(kinds) and all(kind and kind.probed for kind in kinds) and not replaced(history)
    return (probed or died_idle(history)) and not history.unfired
