"""One target, made ready: its lanes are up and its cases recorded. Both fronts start here."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from crashsweep.config.options import MAX_LANES, Options
from crashsweep.hosting.choose import choose_backend, prepare
from crashsweep.hosting.workspace import Workspace, remove_abandoned
from crashsweep.lane.messages import RigConfig, SetupSnapshot
from crashsweep.model import thresholds
from crashsweep.model.errors import CannotRun, NeedsRealClock, UsageError, nearest
from crashsweep.model.result import Report
from crashsweep.model.target import Case, ClockName, Target
from crashsweep.stores.registry import programs
from crashsweep.sweep.archive import Archive, shown
from crashsweep.sweep.controls import Controls
from crashsweep.sweep.pool import LanePool
from crashsweep.sweep.record import RecordedTarget, record

HORIZONS = {"virtual": 24 * 3600.0, "real": 60.0}


def chosen_cases(target: Target, options: Options) -> list[Case]:
    names = [case.name for case in target.cases]
    for name in options.cases:
        if name not in names:
            raise UsageError(f"{shown(target.path)} has no case {name!r}; {nearest(name, names)}")
    return [case for case in target.cases if case.name in (options.cases or names)]


@dataclass(frozen=True)
class Session:
    target: Target
    options: Options
    recorded: RecordedTarget
    lanes: LanePool
    threads: Executor
    archive: Archive
    started: float
    controls: Controls = field(default_factory=Controls)

    @property
    def label(self) -> str:
        return shown(self.target.path)

    @property
    def cases(self) -> list[Case]:
        return chosen_cases(self.target, self.options)

    def narrowed(self, options: Options) -> Self:
        """The same lanes and recording, with another choice of faults, points and cases."""
        return replace(self, options=options, started=time.monotonic())

    def report(self) -> Report:
        """A report that has the clean runs, and no trial yet."""
        recorded, names = self.recorded, [case.name for case in self.cases]
        notes, config = recorded.notes, recorded.config
        if recorded.setup.network == "builtin" and self.options.network == "auto":
            notes += ("Toxiproxy was not found, so the relay cut the links itself",)
        if retried := self.lanes.retried:
            notes += (f"the harness failed, and did {len(retried):,} runs again: {retried[0]}",)
        limits = {
            key: value for key, value in vars(self.target.limits).items() if value is not None
        }
        return Report(
            clock="exact" if config.exact else config.clock,
            backend=config.backend,
            network=recorded.setup.network,
            cases=tuple(recorded.cases[name] for name in names),
            problems=tuple(recorded.problems[name] for name in names if name in recorded.problems),
            notes=notes,
            strict=self.options.strict,
            real_s=round(time.monotonic() - self.started, 3),
            thresholds=thresholds.listed() | limits | {"horizon": config.horizon},
        )


def open_session(
    target: Target,
    options: Options,
    say: Callable[[str], None] = lambda text: None,
    *,
    recorded: RecordedTarget | None = None,
    folder: Path | None = None,
) -> AbstractContextManager[Session]:
    """Bad usage raises at once. Entering it records the target, unless that has been done.

    What `setup` left is put in `folder`, if other processes are to use the recording.
    """
    chosen_cases(target, options)
    archive, started, env = Archive(target, options), time.monotonic(), dict(options.env)
    cases = tuple(replace(case, env={**case.env, **env}) for case in target.cases)
    limits = target.limits if options.polls is None else replace(target.limits, polls=options.polls)
    target = replace(target, env={**target.env, **env}, cases=cases, limits=limits)

    @contextmanager
    def on(config: RigConfig, setup: SetupSnapshot | None) -> Iterator[tuple[LanePool, Executor]]:
        lanes = LanePool(target, config, options.lanes, setup)
        # A thread that waits for a lane ends only once the lanes have.
        with ThreadPoolExecutor(MAX_LANES) as threads, closing(lanes):
            try:
                yield lanes, threads
            finally:
                threads.shutdown(wait=False, cancel_futures=True)

    @contextmanager
    def opened() -> Iterator[Session]:
        if recorded:
            with on(recorded.config, recorded.setup) as (lanes, threads):
                yield Session(target, options, recorded, lanes, threads, archive, started)
            return
        remove_abandoned()
        with closing(Workspace()) as workspace, ExitStack() as running:
            backend = choose_backend(options.backend)
            prepare(backend, programs(target.services), say, options.network)
            given, notes = options.horizon or target.horizon, list[str]()
            clocks: list[ClockName] = ["real"] if options.clock == "real" else ["virtual", "real"]
            for clock in clocks:
                exact, horizon = options.clock == "exact", given or HORIZONS[clock]
                config = RigConfig(clock, backend, options.network, exact, horizon)
                lanes, threads = running.enter_context(on(config, None))
                say(f"recording {shown(target.path)}")
                (kept := (folder or workspace.folder) / clock).mkdir(exist_ok=True)
                try:
                    trusted = clock == "virtual" or given is not None
                    made = record(target, lanes, threads, kept, horizon_trusted=trusted)
                    break
                except NeedsRealClock as error:
                    if options.clock != "auto":
                        why = f"--clock {options.clock} is not possible: {error}"
                        raise CannotRun(why) from None
                    running.close()
                    notes.append(f"the real clock is used, since {error}")
                    say(notes[0])
            for clean in (criteria.baseline.clean for criteria in made.criteria.values()):
                archive.save(replace(clean, id=f"{clean.case} {clean.id}"), {})
            made = replace(made, notes=(*notes, *made.notes))
            yield Session(target, options, made, lanes, threads, archive, started)

    return opened()
