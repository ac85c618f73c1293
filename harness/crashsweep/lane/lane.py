"""Turns each request into a run: it puts the sandbox back, and plays a script on it."""

import math
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from crashsweep.analysis.baseline.traffic import Classifier
from crashsweep.hosting.workspace import Workspace
from crashsweep.lane import messages
from crashsweep.lane.clean_run import CleanRun
from crashsweep.lane.idle_run import IdleRun, SetupRun, StepTooLong
from crashsweep.lane.idle_watch import IdleWatch
from crashsweep.lane.messages import Care, RunResult, RunTrial, SetupSnapshot, Start
from crashsweep.lane.run import Run
from crashsweep.lane.sandbox import Sandbox
from crashsweep.lane.traffic import Repeats
from crashsweep.lane.trial import TrialScript
from crashsweep.model import thresholds
from crashsweep.model.baseline import Baseline, IdleProfile, Recording, Watched
from crashsweep.model.errors import CannotRun, HarnessFailure, NeedsRealClock
from crashsweep.model.history import History, Job, Operation
from crashsweep.model.historyfile import save_run
from crashsweep.model.plan import ENQUEUE, SETUP
from crashsweep.model.result import Progress
from crashsweep.model.target import BY_COMMAND, DEFAULT_CASE, Case, WebRequest
from crashsweep.system.filetrace import Touched
from crashsweep.workers.launcher import Warmth

AFTER_SETUP = "setup"
RECORDED_REPEATS = Repeats(thresholds.REPEATS_WHILE_RECORDING, thresholds.REPEATS_WHILE_RECORDING)
TRIAL_REPEATS = Repeats(thresholds.REPEATS_OF_A_JOB, thresholds.REPEATS_OF_NONE)
EVERY_REPEAT = Repeats(math.inf, math.inf)
_WARMTH: dict[Start, Warmth] = {
    "cold": "cold",
    "warm": "warm",
    "proving": "warm",
    "replay": "leaves",
}


@dataclass(frozen=True)
class Enqueued:
    """A run as it stood when its jobs had been enqueued."""

    snapshot: str
    history: History


class Lane:
    def __init__(self, opening: messages.Open, tell: Callable[[Progress], None]) -> None:
        self._opening, self._tell = opening, tell
        self._sandbox = Sandbox(opening.target, opening.config, Workspace(), opening.setup)
        self._baselines: dict[str, Baseline] = {}
        self._enqueued: dict[str, Enqueued] = {}
        self._ids: list[Job] = []
        self._warmth: Warmth = "leaves" if opening.config.warm else "cold"
        # The run that is under way: what it is called, and when it began.
        self._current: tuple[Run, str, float] | None = None

    def answer(self, request: object) -> object:
        match request:
            case messages.SetUp():
                return self._set_up(request)
            case messages.RecordIdle(case, varying):
                return self._record_idle(case, IdleProfile(varying=set(varying)))
            case messages.WatchIdle():
                return self._watch_idle(request)
            case messages.RecordClean():
                return self._record_clean(request)
            case messages.Learn(baseline):
                self._baselines[baseline.case] = baseline
                return None
            case RunTrial():
                return self._trial(request)
        raise TypeError(f"a lane has no answer to {request!r}")

    def tell_progress(self, *, over: bool = False) -> None:
        """Any thread may call it."""
        if current := self._current:
            run, phase, began = current
            self._tell(
                Progress(phase, run.traffic.messages, run.now, time.monotonic() - began, over)
            )

    @contextmanager
    def _playing(self, run: Run, phase: str, unsaved: type[Exception]) -> Iterator[None]:
        """A run that is interrupted, or that cannot go on, leaves its history and its logs."""
        self._current = run, phase, time.monotonic()
        try:
            with run:
                yield
        except BaseException as error:
            if not isinstance(error, unsaved):
                name = re.sub(r"\W+", "-", phase)[:80]
                with suppress(OSError):
                    save_run(run.history(phase), run.logs(), self._opening.unfinished / name)
            raise
        finally:
            self._current = None

    @contextmanager
    def _recording(self, run: Run, phase: str) -> Iterator[None]:
        case = "" if run.case.name == DEFAULT_CASE else f"{run.case.name}: "
        with self._playing(run, case + phase, unsaved=NeedsRealClock):
            yield
            self.tell_progress(over=True)

    def _set_up(self, request: messages.SetUp) -> SetupSnapshot:
        sandbox, setup, touched = self._sandbox, self._opening.setup, None
        if not setup:
            if sandbox.target.setup:
                sandbox.begin(None, {})
                run = Run(sandbox, Case(), Classifier(IdleProfile()), RECORDED_REPEATS, math.inf)
                with self._recording(run, SETUP):
                    touched = SetupRun(run).perform(sandbox.target.setup)
                sandbox.start_runs_from_now()
            sandbox.snapshot(AFTER_SETUP)
            made = time.time() if sandbox.target.setup else 0
            setup = replace(sandbox.export(request.folder), touched=touched, made=made)
        return replace(setup, network=sandbox.network.name, disclosure=sandbox.authority.disclosure)

    def _idle(self, case: Case, profile: IdleProfile, warmth: Warmth, later: float = 0) -> Run:
        self._sandbox.assume(profile)
        self._sandbox.begin(AFTER_SETUP, case.refuse, later=later)
        classifier = Classifier(profile, learning=True)
        return Run(self._sandbox, case, classifier, RECORDED_REPEATS, warmth=warmth)

    def _record_idle(self, case: Case, profile: IdleProfile) -> IdleProfile:
        run = self._idle(case, profile, self._warmth)
        with self._recording(run, "idle run"):
            try:
                return IdleRun(run).record()
            except StepTooLong as error:
                profile = replace(profile, longest_step=error.survived)
        return self._record_idle(case, profile)

    def _watch_idle(self, request: messages.WatchIdle) -> tuple[Watched, Touched | None]:
        later = -thresholds.HEAD_START if request.polling else 0
        warmth = "cold" if request.traced else self._warmth
        run = self._idle(request.case, request.profile, warmth, later)
        trace = run.trace_files() if request.traced else None
        with self._recording(run, f"idle {'polls' if request.polling else 'day'}"):
            watched = IdleWatch(run, polling=request.polling, awaited=request.awaited).record()
        return watched, trace.finish() if trace else None

    def _record_clean(self, request: messages.RecordClean) -> Recording:
        case, pause, warmth = request.case, request.pause, self._warmth
        self._sandbox.assume(request.profile)

        def record(silence: float) -> Recording:
            # The repeat starts later, so that timestamps differ.
            self._sandbox.begin(AFTER_SETUP, case.refuse, later=0 if pause is None else 2)
            classifier, first = Classifier(request.profile), pause is None
            run = Run(
                self._sandbox, case, classifier, RECORDED_REPEATS, tracing=first, warmth=warmth
            )
            with self._recording(run, "clean run" if first else "second clean run"):
                return CleanRun(run, silence, pause).record()

        made = record(pause or 0)
        # The job slept for long, and big steps may have starved its worker's heartbeats.
        slept = made.pause * thresholds.RECORDING > thresholds.FINE
        return record(made.pause) if pause is None and self._sandbox.fast and slept else made

    def _trial(self, request: RunTrial, *, holding: bool = True) -> RunResult:
        started, sandbox, plan, care = time.monotonic(), self._sandbox, request.plan, request.care
        case, baseline = sandbox.target.case(plan.case), self._baselines[plan.case]
        in_enqueue = any(i.point is None or i.point.role == ENQUEUE for i in plan.injections)
        afresh = care or in_enqueue or sandbox.target.web or request.start == "proving"
        copying = self._may_reuse_ids(case) and not afresh
        copy = self._enqueued.get(case.name) if copying else None
        earlier = copy.history if copy else None
        at = earlier.duration if earlier else 0
        sandbox.assume(baseline.idle_profile)
        sandbox.begin(
            copy.snapshot if copy else AFTER_SETUP,
            case.refuse,
            at=at,
            later=care.later if care else 0,
        )
        repeats = replace(
            EVERY_REPEAT if sandbox.config.exact and care and care.everywhere else TRIAL_REPEATS,
            clean=Counter(operation.shape for operation in baseline.clean.each(Operation)),
            recurring=baseline.recurring,
        )
        warmth, copies = _WARMTH[request.start], sandbox.warm.copies if sandbox.warm else 0
        warm = warmth == "warm" or (request.start == "replay" and not in_enqueue)
        run = Run(
            sandbox,
            case,
            Classifier(baseline.idle_profile),
            repeats,
            3 * baseline.busiest,
            earlier,
            warmth=warmth,
            enqueuer="warm" if warm else "cold",
            ids=self._ids if warm and self._may_reuse_ids(case) else None,
        )
        trial, trouble, broken = TrialScript(run, plan, baseline, care or Care()), None, False
        run.trigger.patience = thresholds.HELD_FOR_AN_IDLE_WRITE if holding else 0
        try:
            with self._playing(run, plan.id, unsaved=CannotRun):
                if not copy:
                    run.play(trial, trial.enqueue())
                    if copying and not (sandbox.ledger.calls or any(sandbox.scratch.iterdir())):
                        self._keep_enqueued(run)
                run.play(trial, trial.work())
        except (CannotRun, HarnessFailure) as error:
            trouble, broken = str(error), isinstance(error, HarnessFailure)
        if run.trigger.gave_up and not trouble:
            return self._trial(request, holding=False)
        real_s, left = (
            time.monotonic() - started,
            bool(sandbox.warm and sandbox.warm.copies > copies),
        )
        how = trial.blind(), run.supervisor.warmed, left, broken
        return RunResult(trial.history(), run.logs(), real_s, trouble, *how)

    def _may_reuse_ids(self, case: Case) -> bool:
        """A command may look at files, which an earlier job with the same id would have left."""
        target = self._sandbox.target
        queries = (*target.state.values(), *target.invariants.values())
        by_request = isinstance(case.enqueue or target.enqueue, WebRequest)
        return not (self._sandbox.real or by_request or any(q.store == BY_COMMAND for q in queries))

    def _keep_enqueued(self, run: Run) -> None:
        """Later trials start from here, with the clock set back, and spare the enqueuer's start."""
        enqueued = Enqueued(f"enqueued{len(self._enqueued)}", run.history("enqueued"))
        self._sandbox.snapshot(enqueued.snapshot)
        self._sandbox.begin(None, run.case.refuse, at=enqueued.history.duration)
        self._enqueued[run.case.name] = enqueued
