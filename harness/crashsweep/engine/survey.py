"""Recording a target: `setup`, then an idle run and two clean runs of each case."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from crashsweep.analysis import clean
from crashsweep.analysis.outcome import Standard
from crashsweep.analysis.points import build_baseline, corrected
from crashsweep.analysis.story import rows_of
from crashsweep.engine.lane import Lane
from crashsweep.engine.lanes import Lanes
from crashsweep.model.baseline import Background, Baseline, Recording
from crashsweep.model.result import CaseResult, PointSummary, Problem
from crashsweep.model.target import Case, Expect, Target
from crashsweep.provider.routes import resolve, routes_of
from crashsweep.rig.rig import Blueprint, Seed


@dataclass(frozen=True)
class Survey:
    """All that is known of a target before its first trial. Other processes may share it."""

    blueprint: Blueprint
    horizon: float
    network: str
    seed: Seed
    standards: Mapping[str, Standard]
    cases: Mapping[str, CaseResult]
    # The cases that cannot be swept, and why.
    problems: Mapping[str, Problem]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Brief:
    """What to record, and how."""

    target: Target
    label: str
    cases: Sequence[Case]
    blueprint: Blueprint
    horizon: float
    horizon_trusted: bool
    notes: tuple[str, ...] = ()


def survey(brief: Brief, lanes: Lanes, threads: Executor, folder: Path) -> Survey:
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
    standards, cases, problems = {}, {}, {}
    for case, (baseline, first, second) in zip(brief.cases, recorded, strict=True):
        escalates = target.escalated is not None
        standard = Standard(baseline, baselines, routes, escalates, brief.horizon_trusted, queries)
        standards[case.name] = standard
        cases[case.name] = _summary(brief, standard)
        flaws = clean.flaws(target, _expect(target, case), standard, first, second)
        if flaw := next(flaws, None):
            where = f"case {case.name}: " if len(target.cases) > 1 else ""
            problems[case.name] = Problem(brief.label, flaw[0], where + flaw[1])
    notes = (*brief.notes, *filter(None, [disclosure]), *clean.uncalled(target, standard))
    return Survey(brief.blueprint, brief.horizon, network, seed, standards, cases, problems, notes)


def record_idle(lanes: Lanes, case: Case, varying: Iterable[tuple[str, str]] = ()) -> Background:
    return lanes.use(lambda lane: lane.call(Lane.record_idle, case, set(varying)))


def record_case(
    lanes: Lanes, case: Case, background: Background
) -> tuple[Baseline, Recording, Recording]:
    first, second = _twice(lanes, case, background)
    if (better := corrected(background, first, second)) != background:
        if better.varying != background.varying:
            idle = record_idle(lanes, case, better.varying)
            better = replace(idle, tokens=idle.tokens | better.tokens)
        background, (first, second) = better, _twice(lanes, case, better)
    return build_baseline(background, first, second), first, second


def _twice(lanes: Lanes, case: Case, background: Background) -> tuple[Recording, Recording]:
    first = lanes.use(lambda lane: lane.call(Lane.record_clean, case, background, None))
    second = lanes.use(lambda lane: lane.call(Lane.record_clean, case, background, first.pause))
    return first, second


def _expect(target: Target, case: Case) -> Expect:
    routes = routes_of(target)
    return Expect(
        {resolve(name, routes).name: count for name, count in case.expect.effects.items()},
        {name: target.state[name].arranged(rows) for name, rows in case.expect.state.items()},
    )


def _summary(brief: Brief, standard: Standard) -> CaseResult:
    baseline = standard.baseline
    return CaseResult(
        target=brief.label,
        case=baseline.case,
        points=tuple(PointSummary(p.name, p.role, p.operation, p.whens) for p in baseline.points),
        effects=dict(Counter(call.route for job in standard.clean for call in job.effects)),
        state=dict(standard.clean[0].state),
        rows=rows_of(baseline.clean),
        notes=tuple(clean.notes(brief.target, standard)),
    )
