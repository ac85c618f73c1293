"""A lane: one process with its own servers and clock, which performs one run at a time."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from crashsweep.lane import clean_run as recording
from crashsweep.lane.history_writer import HistoryWriter, Repeats, Unclear
from crashsweep.lane.rig import Rig, RigConfig, SetupSnapshot
from crashsweep.lane.scheduler import Scheduler
from crashsweep.lane.seen import SeenStates
from crashsweep.lane.steps import FineSteps, StepPolicy
from crashsweep.lane.trial import Trial
from crashsweep.model import shortcuts, thresholds
from crashsweep.model.baseline import Baseline, IdleProfile, Recording
from crashsweep.model.errors import CannotRun, CrashsweepError
from crashsweep.model.history import Event, History, Job, Operation
from crashsweep.model.plan import ENQUEUE, Plan
from crashsweep.model.target import Case, Target
from crashsweep.system.workspace import Workspace

AFTER_SETUP = "setup"
RECORDED_REPEATS = Repeats(thresholds.REPEATS_WHILE_RECORDING, thresholds.REPEATS_WHILE_RECORDING)
TRIAL_REPEATS = Repeats(thresholds.REPEATS_OF_A_JOB, thresholds.REPEATS_OF_NONE)
EVERY_REPEAT = Repeats(math.inf, math.inf)


@dataclass(frozen=True)
class Run:
    history: History
    logs: dict[str, str]
    real_s: float
    # Why it cannot be judged.
    trouble: str | None = None
    lessons: SeenStates = field(default_factory=SeenStates)


@dataclass(frozen=True)
class Enqueued:
    """A run as it stood when its jobs had been enqueued."""

    snapshot: str
    jobs: tuple[Job, ...]
    events: tuple[Event, ...]
    at: float


class Lane:
    def __init__(
        self, target: Target, config: RigConfig, horizon: float, seed: SetupSnapshot | None
    ) -> None:
        self._target, self._horizon = target, horizon
        self._rig = Rig(target, config, Workspace(), seed)
        self._baselines: dict[str, Baseline] = {}
        self._enqueued: dict[str, Enqueued] = {}

    def describe(self) -> tuple[str, str | None]:
        """The network in use, and what was injected into the user's processes."""
        authority = self._rig.authority
        return self._rig.network.name, authority.disclosure if authority else None

    def set_up(self, folder: Path) -> SetupSnapshot:
        rig = self._rig
        if self._target.setup:
            with self._recording(Case(), IdleProfile(), snapshot=None) as stage:
                stage.play(recording.set_up(stage))
            rig.epoch = math.ceil(rig.clock.wall() / 10) * 10 + 7
        rig.snapshot(AFTER_SETUP)
        return rig.export(folder)

    def record_idle(self, case: Case, varying: set[tuple[str, str]]) -> IdleProfile:
        with self._recording(case, IdleProfile(varying=varying), learning=True) as stage:
            stage.play(recording.idle(stage))
        return stage.recorder.idle_profile

    def record_clean(self, case: Case, idle_profile: IdleProfile, pause: float | None) -> Recording:
        """The repeat, for which `pause` is known, starts later so that timestamps differ."""
        first = self._clean(case, idle_profile, pause, pause or 0)
        fast = self._rig.clock.name == "virtual" and not self._rig.exact
        if pause is None and fast and first.pause * thresholds.RECORDING > thresholds.FINE:
            # The job slept for long, and big steps may have starved its worker's heartbeats.
            return self._clean(case, idle_profile, None, first.pause)
        return first

    def learn(self, baseline: Baseline) -> None:
        self._baselines[baseline.case] = baseline

    def run(self, plan: Plan, care: FineSteps | None, lessons: SeenStates | None) -> Run:
        """With `care`, steps are fine. With that, or with no `lessons`, `enqueue` runs afresh."""
        started, rig = time.monotonic(), self._rig
        case, baseline = self._target.case(plan.case), self._baselines[plan.case]
        in_enqueue = any(i.point is None or i.point.role == ENQUEUE for i in plan.injections)
        copying = rig.clock.name == "virtual" and lessons is not None and not (care or in_enqueue)
        copy = self._enqueued.get(case.name) if copying else None
        at = copy.at if copy else 0
        rig.begin(copy.snapshot if copy else AFTER_SETUP, rig.epoch + at, case.refuse, at)
        shapes = Counter(operation.shape for operation in baseline.clean.each(Operation))
        repeats = replace(
            EVERY_REPEAT if rig.exact and lessons is None else TRIAL_REPEATS, clean=shapes
        )
        recorder = HistoryWriter(rig, baseline.idle_profile, repeats, learning=False)
        stage = Scheduler(
            rig, case, recorder, self._horizon, StepPolicy(baseline.pause, care), baseline
        )
        trial, trouble = Trial(stage, plan, lessons or SeenStates()), None
        try:
            with self._guarded(stage):
                if copy:
                    trial.shortcuts.add(shortcuts.COPIED)
                    recorder.jobs += copy.jobs
                    recorder.events += copy.events
                else:
                    stage.play(trial.produce())
                    if copying and not rig.ledger.calls:
                        self._keep_enqueued(stage)
                stage.play(trial.work())
        except (Unclear, CannotRun) as error:
            trouble = str(error)
        logs = {name: process.log() for name, process in stage.crew.processes.items()}
        return Run(trial.history(), logs, time.monotonic() - started, trouble, trial.watch.learned)

    def _keep_enqueued(self, stage: Scheduler) -> None:
        """Later trials start from here, with the clock set back, and spare the enqueuer's start."""
        name, at = f"enqueued{len(self._enqueued)}", stage.now
        self._rig.snapshot(name)
        self._rig.begin(None, self._rig.epoch + at, stage.case.refuse, at)
        history = stage.history(name)
        self._enqueued[stage.case.name] = Enqueued(name, history.jobs, history.events, at)

    def _clean(
        self, case: Case, idle_profile: IdleProfile, pause: float | None, fine: float
    ) -> Recording:
        with self._recording(case, idle_profile, later=0 if pause is None else 2) as stage:
            stage.pace = StepPolicy(fine, recording=True)
            run = recording.CleanRun(stage, pause)
            stage.play(run.play())
            return run.recording()

    @contextmanager
    def _recording(
        self,
        case: Case,
        idle_profile: IdleProfile,
        *,
        snapshot: str | None = AFTER_SETUP,
        later: float = 0,
        learning: bool = False,
    ) -> Iterator[Scheduler]:
        rig = self._rig
        rig.begin(snapshot, rig.epoch + later, case.refuse, 0)
        recorder = HistoryWriter(rig, idle_profile, RECORDED_REPEATS, learning=learning)
        stage = Scheduler(rig, case, recorder, self._horizon, StepPolicy(recording=True))
        try:
            with self._guarded(stage):
                yield stage
        except Unclear as error:
            raise CannotRun(str(error)) from None

    @contextmanager
    def _guarded(self, stage: Scheduler) -> Iterator[None]:
        """Whatever the worker seemed to do, a fault of the rig or of a fake is told first."""
        try:
            yield
        except (Unclear, CrashsweepError):
            self._check(stage)
            raise
        else:
            self._check(stage)
        finally:
            stage.close()

    def _check(self, stage: Scheduler) -> None:
        rig = self._rig
        if not stage.stores_down:
            rig.check()
        if rig.provider.errors:
            raise Unclear(f"the fake provider failed: {rig.provider.errors[0]}")
        authority = rig.authority
        if hosts := [*rig.ledger.undeclared_hosts, *(authority.refused if authority else ())]:
            raise Unclear(
                f"a request for the host {hosts[0]!r} was refused, since no [route] or "
                "[provider] names it. Declare it: nothing is ever forwarded to a real host."
            )
        if authority and authority.distrusted:
            raise Unclear(
                f"the client of {authority.distrusted[0]} rejected the harness's certificate. "
                "Give it the CA file that SSL_CERT_FILE names."
            )
