"""Recording a target: a short idle run, two clean runs of each case, and the long watches.

Trials may begin before the idle worker's day has been watched. If that shows a request which the
calendar brings, the clean runs are made again with a stop for it, and so are those trials.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial

from crashsweep.analysis.baseline.build import build_baseline, corrected
from crashsweep.analysis.baseline.outcome import Criteria
from crashsweep.analysis.checks import fitness
from crashsweep.analysis.story import rows_of
from crashsweep.lane.messages import RecordClean, RecordIdle, SandboxConfig, SetupSnapshot
from crashsweep.model.baseline import Baseline, IdleProfile, Recording
from crashsweep.model.errors import NeedsColdStarts, tail
from crashsweep.model.exchange import Call
from crashsweep.model.history import Operation
from crashsweep.model.plan import ENQUEUE, WORKER
from crashsweep.model.result import CaseResult, Problem
from crashsweep.model.target import Case, Expect, Target
from crashsweep.provider.routes import resolve, routes_of
from crashsweep.stores.registry import STORES
from crashsweep.sweep.archive import Archive, shown
from crashsweep.sweep.controls import Controls
from crashsweep.sweep.pool import LanePool
from crashsweep.sweep.sources import summaries
from crashsweep.sweep.starts import NO_COPY, Starts, prove
from crashsweep.sweep.watches import Aside, Watches

RecordedCase = tuple[Baseline, Recording, Recording]


class Outdated(Exception):
    """The recording must be settled, and its trials run again."""


@dataclass(frozen=True)
class RecordedTarget:
    """All that is known of a target before its first trial. Other processes may share it."""

    config: SandboxConfig
    setup: SetupSnapshot
    criteria: Mapping[str, Criteria]
    cases: Mapping[str, CaseResult]
    # The cases that cannot be swept, and why.
    problems: Mapping[str, Problem]
    starts: Starts
    # The idle worker's day is known, and the clean runs have gone by it.
    settled: bool


@dataclass
class Recorder:
    """A job may rightly end as any case does, so each is recorded, whichever are swept."""

    target: Target
    lanes: LanePool
    threads: Executor
    setup: SetupSnapshot
    archive: Archive
    watches: Watches
    horizon_trusted: bool
    recorded: RecordedTarget = field(init=False)
    controls: Controls = field(default_factory=Controls)
    _with_counts: dict[str, Criteria] = field(default_factory=dict)

    def record(self) -> None:
        lanes, cases = self.lanes, self.target.cases
        # Cases with the same variables have the same idle worker.
        alike = {repr(case.env): RecordIdle(case) for case in reversed(cases)}
        idle = dict(zip(alike, self.threads.map(lanes.ask, alike.values()), strict=True))
        for env, profile in idle.items() if self._watched and lanes.count > 1 else ():
            self.threads.submit(self.watches.of_the_day, alike[env].case, profile)
        self._record([idle[repr(case.env)] for case in cases], settled=not self._watched)
        if self.recorded.problems:
            self.settle()

    def settle(self) -> None:
        if self.recorded.settled:
            return
        profiles = [each.baseline.idle_profile for each in self.recorded.criteria.values()]
        rhythms = list(map(self.watches.of_the_day, self.target.cases, profiles))
        # A count may be what brings the job, if the clean run has not.
        if any(each.minutes or (each.counted and self.recorded.problems) for each in rhythms):
            self._record(profiles, settled=True)
        else:
            self.recorded = replace(self.recorded, settled=True)

    def learnt(self, criteria: Criteria, aside: Aside, *, counts: bool) -> Criteria:
        """What a trial is held to in the end. Only one whose job waits needs the `counts`."""
        case, profile = self.target.case(criteria.baseline.case), criteria.baseline.idle_profile
        if not self.recorded.settled and self.watches.of_the_day(case, profile, aside).minutes:
            raise Outdated
        if not (counts and self._watched) or profile.minutes or profile.counted:
            return criteria
        if (wider := self.watches.rhythm(case, profile, aside)) is profile:
            return criteria
        return self._with_counts.setdefault(case.name, criteria.with_baseline(idle_profile=wider))

    @property
    def _watched(self) -> bool:
        """On the other clocks no step is long, so there is nothing to learn."""
        return self.lanes.config.clock == "virtual" and not self.lanes.config.exact

    def _record(self, profiles: Sequence[IdleProfile], *, settled: bool) -> None:
        def learn(case: Case, profile: IdleProfile) -> IdleProfile:
            return self.watches.of_the_day(case, profile) if settled and self._watched else profile

        one = partial(record_case, self.lanes, learn=learn, varies=self.target.varies)
        recorded = list(self.threads.map(one, self.target.cases, profiles))
        self.recorded = self._proven(self._judged(recorded, settled), recorded)

    def _judged(self, recorded: Sequence[RecordedCase], settled: bool) -> RecordedTarget:
        target, setup, config = self.target, self.setup, self.lanes.config
        baselines = [baseline for baseline, _, _ in recorded]
        seen = (call.route for each in baselines for call in each.clean.each(Call))
        routes = {route.name: route for route in routes_of(target, seen)}
        escalates, queries = target.escalated is not None, list(target.state.values())
        expects = {case.name: _expect(target, case) for case in target.cases}
        by_case, cases, problems = {}, {}, {}
        for case, (baseline, first, second) in zip(target.cases, recorded, strict=True):
            criteria = Criteria(
                baseline, baselines, routes, escalates, self.horizon_trusted, queries
            )
            by_case[case.name], cases[case.name] = criteria, _summary(target, criteria)
            hints = filter(None, (STORES[each.name].late_start for each in target.services))
            flaws = fitness.flaws(target, expects, criteria, first, second, hints)
            if flaw := next(flaws, None):
                where = f"case {case.name}: " if len(target.cases) > 1 else ""
                problems[case.name] = Problem(
                    shown(target.path), flaw[0], where + flaw[1] + _last_output(first)
                )
        return RecordedTarget(config, setup, by_case, cases, problems, Starts(config.warm), settled)

    def _proven(self, made: RecordedTarget, recorded: Sequence[RecordedCase]) -> RecordedTarget:
        for baseline, first, _ in recorded:
            name = f"{baseline.case} {baseline.clean.id}"
            self.archive.save(replace(baseline.clean, id=name), first.logs)
        if made.starts.warm and not any(second.copied for _, _, second in recorded):
            made.starts.give_up(NO_COPY)
        # Cases with the same variables and the same enqueuer have the same copies.
        sound = (case for case in reversed(self.target.cases) if case.name not in made.problems)
        for name in {repr((case.env, case.enqueue)): case.name for case in sound}.values():
            if made.starts.warm and (why := prove(self.lanes, made.criteria[name], self.controls)):
                made.starts.give_up(why)
        if self.target.schedules and made.starts.why_cold not in (None, NO_COPY):
            # The recording has had warm runs too.
            raise NeedsColdStarts(made.starts.why_cold)
        return made


def _last_output(recording: Recording) -> str:
    """Of each process that had the job or, if none had it, of the first worker."""
    acted = {op.process for op in recording.history.each(Operation) if op.role != ENQUEUE}
    logs = ((name, recording.logs.get(name, "")) for name in sorted(acted or [f"{WORKER} 1"])[:3])
    return "".join(f"\nthe last output of {name}:{tail(log)}" for name, log in logs if log.strip())


def record_case(
    lanes: LanePool,
    case: Case,
    profile: IdleProfile,
    learn: Callable[[Case, IdleProfile], IdleProfile] = lambda case, profile: profile,
    varies: tuple[str, ...] = (),
) -> RecordedCase:
    def twice() -> tuple[Recording, Recording]:
        first = lanes.ask(RecordClean(case, profile, None))
        return first, lanes.ask(RecordClean(case, profile, first.pause))

    profile = learn(case, profile)
    first, second = twice()
    if (better := corrected(profile, first, second)) != profile:
        if better.varying != profile.varying:
            idle = lanes.ask(RecordIdle(case, frozenset(better.varying)))
            better = learn(
                case, replace(idle, tokens=idle.tokens | better.tokens, telling=better.telling)
            )
        profile = better
        first, second = twice()
    return build_baseline(profile, first, second, varies), first, second


def _expect(target: Target, case: Case) -> Expect:
    routes = routes_of(target)
    return Expect(
        {resolve(name, routes).name: count for name, count in case.expect.effects.items()},
        {name: target.state[name].arranged(rows) for name, rows in case.expect.state.items()},
    )


def _summary(target: Target, criteria: Criteria) -> CaseResult:
    baseline = criteria.baseline
    return CaseResult(
        target=shown(target.path),
        case=baseline.case,
        points=tuple(summaries(baseline, target)),
        effects=dict(Counter(call.route for job in criteria.clean for call in job.effects)),
        state=dict(criteria.clean[0].state),
        rows=rows_of(baseline.clean),
        notes=tuple(fitness.notes(target, criteria)),
        method=tuple(fitness.method(criteria)),
    )
