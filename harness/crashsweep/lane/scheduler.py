"""One run: the processes, the relay and the clock, driven until a script ends."""

import math
from collections.abc import Callable, Iterable
from typing import Literal

from crashsweep.analysis.baseline.status import JobStatus, standing
from crashsweep.lane import observe as stores
from crashsweep.lane.history_writer import CALLS, Catch, HistoryWriter
from crashsweep.lane.rig import Rig
from crashsweep.lane.steps import StepInputs, StepPolicy, on_time
from crashsweep.lane.tasks import Script, Tasks, Wait
from crashsweep.model.baseline import Baseline, Trace
from crashsweep.model.history import Action, History
from crashsweep.model.target import Case
from crashsweep.model.thresholds import FINE
from crashsweep.workers.supervisor import Supervisor

# The job must be quiet this long before the stores are asked where it stands.
PAUSED = 1.0


class Scheduler:
    def __init__(
        self,
        rig: Rig,
        case: Case,
        recorder: HistoryWriter,
        horizon: float,
        pace: StepPolicy,
        baseline: Baseline | None = None,
    ) -> None:
        self.rig, self.case, self.recorder = rig, case, recorder
        self.horizon, self.pace, self.baseline = horizon, pace, baseline
        self.relay = rig.relay(recorder)
        self.crew = Supervisor(rig, case, recorder, self.relay)
        self.tasks = Tasks()
        self.patience = rig.target.limits.computing + (3 * baseline.busiest if baseline else 0)
        self.on_catch: Callable[[Catch], None] = lambda catch: None
        # Called once each time the job pauses.
        self.on_pause: Callable[[], None] | None = None
        # Time passes no faster than real time, for commands that may wait on the outside world.
        self.leisurely = False
        self.faults_active = 0
        self.stores_down = 0
        # Gives the longest step that may be taken now.
        self.watch: Callable[[], float] = lambda: math.inf
        # Why a fault may have done nothing.
        self.doubts: list[str] = []
        # When a step first made a timer late, and whether time has passed in a tight loop.
        self.late_from: float | None = None
        self.looped = False
        # The deadline of each wait of a worker, and when it began.
        self._waits: dict[float, float] = {}
        self._standing: tuple[float, JobStatus] | None = None
        self._paused_at = -1.0
        self._jumped = False

    @property
    def now(self) -> float:
        return self.rig.elapsed()

    @property
    def real(self) -> bool:
        return self.rig.clock.name == "real"

    @property
    def fast(self) -> bool:
        """Steps may make timers late."""
        return not (self.real or self.rig.exact)

    @property
    def quiet(self) -> float:
        return self.now - self.recorder.last_news

    def sleep(self, seconds: float) -> Wait:
        return self.until(lambda: False, seconds)

    def until(self, condition: Callable[[], object], limit: float = math.inf) -> Wait:
        deadline = self.now + limit
        return Wait(condition, lambda: deadline)

    def act(
        self,
        process: str,
        text: str,
        kind: Literal["", "sigterm", "overdue", "ended", "exhausted", "probe"] = "",
    ) -> None:
        self.recorder.add(Action(self.now, process, text, kind))

    def traces(self) -> tuple[Trace, ...]:
        return stores.traces(self.rig, [job for job in self.recorder.jobs if not job.probe])

    def standing(self) -> JobStatus | None:
        """None while the job is moving, or there is no way to tell."""
        if not self.baseline or self.quiet < PAUSED or self.stores_down:
            return None
        if self._standing is None or self._standing[0] != self.recorder.last_news:
            self._standing = self.recorder.last_news, self.standing_now()
        return self._standing[1]

    def standing_now(self) -> JobStatus:
        assert self.baseline
        self.recorder.flush()
        escalated = all(stores.escalated(self.rig, job) for job in self.recorder.jobs)
        return standing(self.recorder.events, self.traces(), self.baseline, escalated=escalated)

    def history(self, name: str) -> History:
        self.recorder.flush()
        jobs, events = tuple(self.recorder.jobs), tuple(self.recorder.events)
        clock = self.rig.clock.name
        return History(name, self.case.name, clock, self.horizon, jobs, events, self.now)

    def play(self, script: Script) -> None:
        clock, recorder = self.rig.clock, self.recorder
        self.tasks.start(script)
        while self.tasks.running(script):
            clock.catch_up(self)
            if recorder.caught:
                # Hold the operation, let everything else run until it sleeps, and only then act.
                clock.settle(self)
                catch, recorder.caught = recorder.caught, None
                self.on_catch(catch)
            elif not (
                clock.run_timers()
                or self.crew.tend(after_jump=self._jumped)
                or self.tasks.resume_one(self.now)
                or self._release_delayed()
            ):
                self._step()

    def close(self) -> None:
        self.tasks.close()
        self.crew.close()
        self.relay.close()
        self.rig.reap()

    def advance(self, step: float) -> None:
        clock = self.rig.clock
        due = clock.next_due(servers=False)
        self._jumped = due is not None and clock.now() + step - due > FINE
        if self._jumped and self.late_from is None:
            self.late_from = self.now
        self.looped |= bool(clock.loopers)
        self.recorder.steps += not self.real
        clock.advance(max(step, 0) + 1e-6, self)

    def _release_delayed(self) -> bool:
        delayed, self.recorder.delayed = self.recorder.delayed, []
        if delayed and self.real:
            self.rig.clock.settle(self)
        for connection in delayed:
            connection.release()
        return bool(delayed)

    def _step(self) -> None:
        clock = self.rig.clock
        if (
            self.on_pause
            and self.quiet >= PAUSED / 2
            and self._paused_at != self.recorder.last_news
        ):
            self._paused_at = self.recorder.last_news
            self.on_pause()
        timer = clock.next_timer()
        limit = min(
            self.tasks.next_deadline() - self.now,
            math.inf if timer is None else timer - clock.now(),
            *(due - self.now for _, due in self.crew.replacements),
        )
        if self.real:
            step = limit
        elif self.leisurely:
            step = min(limit, 0.001 if self.rig.loop.run(0.01) else 0.01)
        else:
            moment = self._moment()
            step = min(limit, self.pace.step(moment) if self.fast else on_time(moment))
        self.advance(step)

    def _moment(self) -> StepInputs:
        clock, recorder = self.rig.clock, self.recorder
        waiting = [
            (connection.service in CALLS, self.now - since)
            for connection, since in recorder.waiting()
            if connection.open and not self.crew.processes[connection.process].frozen
        ]
        # These look at the stores, which takes time, so they come before the deadlines are read.
        found, longest = (self.standing(), self.watch()) if self.fast else (None, math.inf)
        due, now = clock.next_due(servers=any(not call for call, _ in waiting)), clock.now()
        self._waits = {end: self._waits.get(end, now) for end in clock.deadlines() if end > now}
        return StepInputs(
            now=self.now,
            quiet=self.quiet,
            calls=len(self.rig.ledger.calls),
            standing="resting" if self.faults_active and found in ("done", "gone") else found,
            call_open=min((age for call, age in waiting if call), default=None),
            until_due=math.inf if due is None else due - now,
            waits=[(end - now, end - began) for end, began in self._waits.items()],
            spinning=bool(clock.spinners or clock.loopers),
            longest=math.inf if clock.spinners else longest,
        )

    # What the clock asks, to tell work from spinning.

    @property
    def progress(self) -> int:
        return self.recorder.progress

    @property
    def polls(self) -> int:
        return self.recorder.polls

    @property
    def provider_busy(self) -> bool:
        return self.rig.provider.busy

    def owners(self, pids: Iterable[int]) -> set[str]:
        return self.crew.owners(pids)

    def last_talker(self) -> str:
        return self.recorder.last_talker
