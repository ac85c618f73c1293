"""Recording a target: `setup`, then an idle run and two clean runs of each case."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from crashsweep.analysis.baseline.outcome import Criteria
from crashsweep.analysis.baseline.points import build_baseline, corrected
from crashsweep.analysis.checks import fitness as clean
from crashsweep.analysis.story import rows_of
from crashsweep.lane.lane import Lane
from crashsweep.lane.rig import RigConfig, SetupSnapshot
from crashsweep.model.baseline import Baseline, IdleProfile, Recording
from crashsweep.model.result import CaseResult, PointSummary, Problem
from crashsweep.model.target import Case, Expect, Target
from crashsweep.provider.routes import resolve, routes_of
from crashsweep.sweep.pool import LanePool


@dataclass(frozen=True)
class RecordedTarget:
    """All that is known of a target before its first trial. Other processes may share it."""

    config: RigConfig
    horizon: float
    network: str
    seed: SetupSnapshot
    criteria_by_case: Mapping[str, Criteria]
    cases: Mapping[str, CaseResult]
    # The cases that cannot be swept, and why.
    problems: Mapping[str, Problem]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class RecordRequest:
    """What to record, and how."""

    target: Target
    label: str
    cases: Sequence[Case]
    config: RigConfig
    horizon: float
    horizon_trusted: bool
    notes: tuple[str, ...] = ()


def survey(
    brief: RecordRequest, lanes: LanePool, threads: Executor, folder: Path
) -> RecordedTarget:
    target = brief.target
    seed = lanes.set_up(folder)
    network, disclosure = lanes.use(lambda lane: lane.call(Lane.describe))
    lanes.warm()
    # Cases with the same variables have the same idle worker.
    alike = {repr(case.env): case for case in reversed(brief.cases)}
    idle = dict(zip(alike, threads.map(partial(record_idle, lanes), alike.values()), strict=True))
    recorded = list(threads.map(lambda c: record_case(lanes, c, idle[repr(c.env)]), brief.cases))
    baselines = [baseline for baseline, _, _ in recorded]
    routes = {route.name: route for route in routes_of(target)}
    queries = [query.text for query in target.state.values()]
    criteria_by_case, cases, problems = {}, {}, {}
    for case, (baseline, first, second) in zip(brief.cases, recorded, strict=True):
        escalates = target.escalated is not None
        criteria = Criteria(baseline, baselines, routes, escalates, brief.horizon_trusted, queries)
        criteria_by_case[case.name] = criteria
        cases[case.name] = _summary(brief, criteria)
        flaws = clean.flaws(target, _expect(target, case), criteria, first, second)
        if flaw := next(flaws, None):
            where = f"case {case.name}: " if len(target.cases) > 1 else ""
            problems[case.name] = Problem(brief.label, flaw[0], where + flaw[1])
    notes = (*brief.notes, *filter(None, [disclosure]), *clean.uncalled(target, criteria))
    return RecordedTarget(
        brief.config, brief.horizon, network, seed, criteria_by_case, cases, problems, notes
    )


def record_idle(
    lanes: LanePool, case: Case, varying: Iterable[tuple[str, str]] = ()
) -> IdleProfile:
    return lanes.use(lambda lane: lane.call(Lane.record_idle, case, set(varying)))


def record_case(
    lanes: LanePool, case: Case, idle_profile: IdleProfile
) -> tuple[Baseline, Recording, Recording]:
    first, second = _twice(lanes, case, idle_profile)
    if (better := corrected(idle_profile, first, second)) != idle_profile:
        if better.varying != idle_profile.varying:
            idle = record_idle(lanes, case, better.varying)
            better = replace(idle, tokens=idle.tokens | better.tokens)
        idle_profile, (first, second) = better, _twice(lanes, case, better)
    return build_baseline(idle_profile, first, second), first, second


def _twice(lanes: LanePool, case: Case, idle_profile: IdleProfile) -> tuple[Recording, Recording]:
    first = lanes.use(lambda lane: lane.call(Lane.record_clean, case, idle_profile, None))
    second = lanes.use(lambda lane: lane.call(Lane.record_clean, case, idle_profile, first.pause))
    return first, second


def _expect(target: Target, case: Case) -> Expect:
    routes = routes_of(target)
    return Expect(
        {resolve(name, routes).name: count for name, count in case.expect.effects.items()},
        {name: target.state[name].arranged(rows) for name, rows in case.expect.state.items()},
    )


def _summary(brief: RecordRequest, criteria: Criteria) -> CaseResult:
    baseline = criteria.baseline
    return CaseResult(
        target=brief.label,
        case=baseline.case,
        points=tuple(PointSummary(p.name, p.role, p.operation, p.whens) for p in baseline.points),
        effects=dict(Counter(call.route for job in criteria.clean for call in job.effects)),
        state=dict(criteria.clean[0].state),
        rows=rows_of(baseline.clean),
        notes=tuple(clean.notes(brief.target, criteria)),
    )
