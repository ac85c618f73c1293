"""One target, made ready: its lanes are up and its cases recorded. Both fronts start here."""

import copy
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import TracebackType
from typing import Literal, Self

from crashsweep.config.options import MAX_LANES, Options
from crashsweep.config.table import nearest
from crashsweep.hosting.backend import choose_backend, prepare
from crashsweep.lane.rig import NeedsRealClock, RigConfig
from crashsweep.model import thresholds
from crashsweep.model.errors import CannotRun, UsageError
from crashsweep.model.result import Report
from crashsweep.model.target import Case, Target
from crashsweep.sweep.archive import Archive, shown
from crashsweep.sweep.controls import Controls
from crashsweep.sweep.pool import LanePool, default_count
from crashsweep.sweep.record import RecordedTarget, RecordRequest, survey
from crashsweep.system.workspace import Workspace, remove_abandoned

HORIZONS = {"virtual": 24 * 3600.0, "real": 60.0}


def chosen_cases(target: Target, options: Options) -> list[Case]:
    names = [case.name for case in target.cases]
    for name in options.cases:
        if name not in names:
            raise UsageError(f"{shown(target.path)} has no case {name!r}; {nearest(name, names)}")
    return [case for case in target.cases if case.name in (options.cases or names)]


class Session:
    def __init__(
        self, target: Target, options: Options, say: Callable[[str], None] = lambda text: None
    ) -> None:
        env = dict(options.env)
        cases = tuple(replace(case, env={**case.env, **env}) for case in target.cases)
        limits = target.limits
        limits = limits if options.polls is None else replace(limits, polls=options.polls)
        self.target = replace(target, env={**target.env, **env}, cases=cases, limits=limits)
        self.options, self.say = options, say
        self.label = shown(target.path)
        self.cases = chosen_cases(self.target, options)
        self.archive = Archive(target, options)
        self.controls = Controls()
        self.threads = ThreadPoolExecutor(MAX_LANES)
        self._started = time.monotonic()
        self._workspace: Workspace | None = None
        self._lanes: LanePool | None = None
        self._survey: RecordedTarget | None = None

    @property
    def lanes(self) -> LanePool:
        assert self._lanes, "neither recorded nor adopted"
        return self._lanes

    @property
    def survey(self) -> RecordedTarget:
        assert self._survey, "neither recorded nor adopted"
        return self._survey

    def record(self, folder: Path | None = None) -> RecordedTarget:
        """What `setup` left is put in `folder`, if other processes are to adopt the survey."""
        remove_abandoned()
        self._workspace = Workspace()
        folder = folder or self._workspace.folder
        backend = choose_backend(self.options.backend)
        prepare(backend, self.target.services, self.say, self.options.network)
        notes: tuple[str, ...] = ()
        if self.options.clock != "real":
            try:
                return self._record("virtual", backend, folder, notes)
            except NeedsRealClock as error:
                if (asked := self.options.clock) != "auto":
                    raise CannotRun(f"--clock {asked} is not possible: {error}") from None
                self.lanes.close()
                notes = (f"the real clock is used, since {error}",)
                self.say(notes[0])
        return self._record("real", backend, folder, notes)

    def adopt(self, recorded: RecordedTarget) -> None:
        count = self.options.lanes or default_count(recorded.config)
        self._lanes = LanePool(self.target, recorded.config, recorded.horizon, count, recorded.seed)
        self._survey = recorded

    def narrowed(self, options: Options) -> Self:
        """The same lanes and recording, with another choice of faults, points and cases."""
        view = copy.copy(self)
        view.options, view.cases = options, chosen_cases(self.target, options)
        view._started = time.monotonic()
        return view

    def report(self) -> Report:
        """A report that has the clean runs, and no trial yet."""
        recorded, names = self.survey, [case.name for case in self.cases]
        notes = recorded.notes
        if recorded.network == "builtin" and self.options.network == "auto":
            notes += ("Toxiproxy was not found, so the relay cut the links itself",)
        if retried := self.lanes.retried:
            notes += (f"the harness failed, and did {len(retried):,} runs again: {retried[0]}",)
        limits = {
            name: value for name, value in vars(self.target.limits).items() if value is not None
        }
        return Report(
            clock="exact" if recorded.config.exact else recorded.config.clock,
            backend=recorded.config.backend,
            network=recorded.network,
            cases=tuple(recorded.cases[name] for name in names),
            problems=tuple(recorded.problems[name] for name in names if name in recorded.problems),
            notes=notes,
            strict=self.options.strict,
            real_s=round(time.monotonic() - self._started, 3),
            thresholds=thresholds.listed() | limits | {"horizon": recorded.horizon},
        )

    def close(self) -> None:
        self.threads.shutdown(wait=False, cancel_futures=True)
        if self._lanes:
            self._lanes.close()
        self.threads.shutdown()
        if self._workspace:
            self._workspace.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self.close()

    def _record(
        self,
        clock: Literal["virtual", "real"],
        backend: Literal["docker", "local"],
        folder: Path,
        notes: tuple[str, ...],
    ) -> RecordedTarget:
        config = RigConfig(clock, backend, self.options.network, self.options.clock == "exact")
        given = self.options.horizon or self.target.horizon
        horizon, trusted = given or HORIZONS[clock], clock == "virtual" or given is not None
        count = self.options.lanes or default_count(config)
        self._lanes = LanePool(self.target, config, horizon, count, None)
        self.say(f"recording {self.label}")
        (folder / clock).mkdir(exist_ok=True)
        # A job may rightly end as any case does, so each is recorded, whichever are swept.
        brief = RecordRequest(
            self.target, self.label, self.target.cases, config, horizon, trusted, notes
        )
        self._survey = survey(brief, self._lanes, self.threads, folder / clock)
        for criteria in self._survey.criteria_by_case.values():
            clean = criteria.baseline.clean
            self.archive.save(replace(clean, id=f"{clean.case} {clean.id}"), {})
        return self._survey
