"""One target, made ready: its lanes are up and its cases recorded. Both fronts start here."""

import copy
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import TracebackType
from typing import Literal, Self

from crashsweep.engine.archive import Archive, shown
from crashsweep.engine.lanes import Lanes, default_count
from crashsweep.engine.survey import Brief, Survey, survey
from crashsweep.model.errors import CannotRun, UsageError
from crashsweep.model.options import MAX_LANES, Options
from crashsweep.model.result import Report
from crashsweep.model.table import nearest
from crashsweep.model.target import Case, Target
from crashsweep.provider.routes import routes_of
from crashsweep.rig.backend import choose_backend, prepare
from crashsweep.rig.rig import Blueprint, NeedsRealClock
from crashsweep.rig.workspace import Workspace, remove_abandoned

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
        self.target = replace(target, env={**target.env, **env}, cases=cases)
        self.options, self.say = options, say
        self.label = shown(target.path)
        self.cases = chosen_cases(self.target, options)
        self.archive = Archive(target, options)
        self.threads = ThreadPoolExecutor(MAX_LANES)
        self._started = time.monotonic()
        self._workspace: Workspace | None = None
        self._lanes: Lanes | None = None
        self._survey: Survey | None = None

    @property
    def lanes(self) -> Lanes:
        assert self._lanes, "neither recorded nor adopted"
        return self._lanes

    @property
    def survey(self) -> Survey:
        assert self._survey, "neither recorded nor adopted"
        return self._survey

    def record(self, folder: Path | None = None) -> Survey:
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
                if self.options.clock == "virtual":
                    raise CannotRun(f"--clock virtual is not possible: {error}") from None
                self.lanes.close()
                notes = (f"the real clock is used, since {error}",)
                self.say(notes[0])
        return self._record("real", backend, folder, notes)

    def adopt(self, recorded: Survey) -> None:
        count = self.options.lanes or default_count(recorded.blueprint)
        self._lanes = Lanes(self.target, recorded.blueprint, recorded.horizon, count, recorded.seed)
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
        return Report(
            clock=recorded.blueprint.clock,
            backend=recorded.blueprint.backend,
            network=recorded.network,
            cases=tuple(recorded.cases[name] for name in names),
            problems=tuple(recorded.problems[name] for name in names if name in recorded.problems),
            notes=notes,
            strict=self.options.strict,
            real_s=round(time.monotonic() - self._started, 3),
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
    ) -> Survey:
        blueprint = Blueprint(clock, backend, self.options.network)
        given = self.options.horizon or self.target.horizon
        horizon, trusted = given or HORIZONS[clock], clock == "virtual" or given is not None
        count = self.options.lanes or default_count(blueprint)
        self._lanes = Lanes(self.target, blueprint, horizon, count, None)
        self.say(f"recording {self.label}")
        (folder / clock).mkdir(exist_ok=True)
        brief = Brief(self.target, self.label, self._needed(), blueprint, horizon, trusted, notes)
        self._survey = survey(brief, self._lanes, self.threads, folder / clock)
        for standard in self._survey.standards.values():
            clean = standard.baseline.clean
            self.archive.save(replace(clean, id=f"{clean.case} {clean.id}"), {})
        return self._survey

    def _needed(self) -> Sequence[Case]:
        """A job that is undone must end as some case does, so then every case is needed."""
        undoable = any(route.undone_by for route in routes_of(self.target))
        return self.target.cases if undoable and self.target.state else self.cases
