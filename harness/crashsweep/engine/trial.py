"""One trial: enqueue, start the workers, land each fault, watch to the horizon, look."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from crashsweep.analysis.liveness import replaced
from crashsweep.engine import stores
from crashsweep.engine.crew import new_job
from crashsweep.engine.faults import KINDS, Hit
from crashsweep.engine.producing import enqueue, probe
from crashsweep.engine.recorder import Catch
from crashsweep.engine.stage import Stage
from crashsweep.engine.tasks import Wait
from crashsweep.model.baseline import Trace
from crashsweep.model.exchange import Call
from crashsweep.model.history import Event, Fired, History, Job, Operation
from crashsweep.model.plan import ENQUEUE, Injection, Plan

# After this many kills of one job, or attempts at one failing call, no limit is in sight.
MAX_KILLS, MAX_ATTEMPTS = 30, 1000
# On the real clock, how long a job that is over must stay quiet before the trial stops.
LINGER = 2.0


class Trial:
    def __init__(self, stage: Stage, plan: Plan) -> None:
        assert stage.baseline
        self._stage, self._plan, self._baseline = stage, plan, stage.baseline
        self._pending = deque(i for i in plan.injections if i.point)
        self._names = {injection.fault.name for injection in plan.injections}
        self._in_enqueue = any(i.fault.process == ENQUEUE and i.point for i in plan.injections)
        self._kills = 0
        self._ended_at = 0.0
        self._unsettled = False
        self._polls = 0
        # Processes that a fault hit and that may remember the job.
        self._hit: list[Hit] = []
        # When the job was done and no process was left: the count of events, and its traces.
        self._left: tuple[int, tuple[Trace, ...]] | None = None
        self._looked = -1
        stage.on_catch = self._fire
        self._arm()

    def history(self) -> History:
        unfired = tuple(injection.fault.id for injection in self._pending)
        history = self._stage.history(self._plan.id)
        return replace(history, unfired=unfired, unsettled=self._unsettled, polls=self._polls)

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
            first = jobs[0]
            # An enqueuer may well refuse the second copy.
            await enqueue(stage, 0, may_fail=True)
            jobs[0] = replace(jobs[0], names=first.names, status=first.status)
        await stage.until(lambda: not stage.faults_active)

    async def work(self) -> None:
        stage = self._stage
        stage.crew.start_all()
        self._ended_at = stage.now
        if self._plan.probe:
            await Wait(lambda: not self._pending and not stage.faults_active, self._deadline)
            if not self._pending:
                await probe(stage)
            return
        await Wait(self._over, self._deadline)
        stage.recorder.armed = None
        self._polls = stage.polls - stage.recorder.polls_at_news
        self._unsettled = stage.standing_now() == "waiting"
        if self._unsettled and self._polls >= (owed := stage.polls_owed()):
            stage.lessons.stuck.add((stage.last_traces, owed))
        if self._left and not _touched(stage.recorder.events[self._left[0] :]):
            stage.lessons.finished.add(self._left[1])
        stage.recorder.add(stores.observe(stage.rig, stage.recorder.jobs, "final"))
        if wants_probe(self.history()) and not self._unsettled:
            await probe(stage)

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
        self._kills += fault.name == "always-kill"
        self._arm(catch.injection if fault.name == "always-kill" else None)
        self._hit.append(Hit(stage, fault, process, catch.connection))
        stage.faults_active += 1
        stage.tasks.start(self._run(self._hit[-1]))

    async def _run(self, hit: Hit) -> None:
        stage = self._stage
        await KINDS[hit.fault.name].run(hit)
        stage.faults_active -= 1
        stage.act(hit.process.name, f"{hit.fault.name} is over", "ended")
        if self._kills <= 1:
            self._ended_at = stage.now

    def _deadline(self) -> float:
        stage = self._stage
        if stage.faults_active:
            return float("inf")
        # Only an attempt after the horizon shows that retrying has not ended there.
        repeats = self._names & {"always-500", "always-kill"}
        return self._ended_at + self._baseline.duration + stage.horizon * (2 if repeats else 1)

    def _over(self) -> bool:
        stage = self._stage
        if stage.faults_active:
            return False
        attempts = len(stage.rig.ledger.calls) if "always-500" in self._names else 0
        if self._kills >= MAX_KILLS or attempts >= MAX_ATTEMPTS:
            stage.act("harness", "no limit to the attempts is in sight", "exhausted")
            return True
        if self._known_to_be_finished():
            return True
        # Real time is too dear to watch a job that is over. That is safe only if no process that
        # a fault hit is left, since no look at a store can see a timer in memory.
        if not stage.real or stage.quiet < LINGER + self._baseline.pause:
            return False
        if stage.now < self._ended_at + self._baseline.latency + LINGER:
            return False
        standing = stage.standing()
        if not all(hit.process.ended for hit in self._hit):
            return False
        return standing == "done" or (standing == "gone" and bool(self._hit))

    def _known_to_be_finished(self) -> bool:
        """Spares a worker's start: only the stores are left, and they have been seen before."""
        stage = self._stage
        if self._pending or stage.crew.live() or self._looked == len(stage.crew.processes):
            return False
        self._looked = len(stage.crew.processes)
        if stage.standing_now() != "done":
            return False
        self._left = len(stage.recorder.events), stage.last_traces
        return stage.last_traces in stage.lessons.finished


def _touched(events: Sequence[Event]) -> bool:
    return any(
        isinstance(event, Call) or (isinstance(event, Operation) and event.jobs and not event.reads)
        for event in events
    )


def wants_probe(history: History) -> bool:
    """The faults have ended, and the worker that they hit is the one that must go on."""
    fired = list(history.each(Fired))
    kinds = [KINDS.get(event.fault) for event in fired if event.process != ENQUEUE]
    probed = bool(kinds) and all(kind and kind.probed for kind in kinds)
    return probed and not history.unfired and not replaced(history)
