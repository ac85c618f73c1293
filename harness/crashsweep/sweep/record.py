"""Recording a target: `setup`, then an idle run and two clean runs of each case."""

from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace

from crashsweep.analysis.baseline.outcome import Criteria
from crashsweep.analysis.baseline.points import build_baseline, corrected
from crashsweep.analysis.checks import fitness
from crashsweep.analysis.story import rows_of
from crashsweep.lane.messages import RecordClean, RecordIdle, RigConfig, SetupSnapshot
from crashsweep.model.baseline import Baseline, IdleProfile, Recording
from crashsweep.model.errors import tail
from crashsweep.model.history import Operation
from crashsweep.model.plan import ENQUEUE, WORKER
from crashsweep.model.result import CaseResult, PointSummary, Problem
from crashsweep.model.target import Case, Expect, Target
from crashsweep.provider.routes import resolve, routes_of
from crashsweep.sweep.archive import Archive, shown
from crashsweep.sweep.pool import LanePool
from crashsweep.sweep.starts import NO_COPY, Starts, prove


@dataclass(frozen=True)
class RecordedTarget:
    """All that is known of a target before its first trial. Other processes may share it."""

    config: RigConfig
    setup: SetupSnapshot
    criteria: Mapping[str, Criteria]
    cases: Mapping[str, CaseResult]
    # The cases that cannot be swept, and why.
    problems: Mapping[str, Problem]
    notes: tuple[str, ...]
    # What a trial of each case is likely to cost, in real seconds.
    trial_s: Mapping[str, float]
    starts: Starts


def record(
    target: Target,
    lanes: LanePool,
    threads: Executor,
    setup: SetupSnapshot,
    archive: Archive,
    *,
    horizon_trusted: bool,
) -> RecordedTarget:
    """A job may rightly end as any case does, so each is recorded, whichever are swept."""
    # Cases with the same variables have the same idle worker.
    alike = {repr(case.env): RecordIdle(case) for case in reversed(target.cases)}
    idle = dict(zip(alike, threads.map(lanes.ask, alike.values()), strict=True))
    recorded = list(threads.map(lambda c: record_case(lanes, c, idle[repr(c.env)]), target.cases))
    baselines = [baseline for baseline, _, _ in recorded]
    routes = {route.name: route for route in routes_of(target)}
    escalates, queries = target.escalated is not None, list(target.state.values())
    by_case, cases, problems = {}, {}, {}
    for case, (baseline, first, second) in zip(target.cases, recorded, strict=True):
        criteria = Criteria(baseline, baselines, routes, escalates, horizon_trusted, queries)
        archive.save(replace(baseline.clean, id=f"{case.name} {baseline.clean.id}"), first.logs)
        by_case[case.name], cases[case.name] = criteria, _summary(target, criteria)
        if flaw := next(
            fitness.flaws(target, _expect(target, case), criteria, first, second), None
        ):
            where = f"case {case.name}: " if len(target.cases) > 1 else ""
            problems[case.name] = Problem(
                shown(target.path), flaw[0], where + flaw[1] + _last_output(first)
            )
    notes = (*filter(None, [setup.disclosure]), *fitness.uncalled(target, criteria))
    starts = Starts(lanes.config.warm)
    if starts.warm and not any(second.copied for _, _, second in recorded):
        starts.give_up(NO_COPY)
    # Cases with the same variables and the same enqueuer have the same copies.
    sound = (case for case in reversed(target.cases) if case.name not in problems)
    for name in {repr((case.env, case.enqueue)): case.name for case in sound}.values():
        if starts.warm and (why := prove(lanes, by_case[name])):
            starts.give_up(why)
    costs = {baseline.case: first.real_s for baseline, first, _ in recorded}
    return RecordedTarget(lanes.config, setup, by_case, cases, problems, notes, costs, starts)


def _last_output(recording: Recording) -> str:
    """Of each process that had the job or, if none had it, of the first worker."""
    acted = {op.process for op in recording.history.each(Operation) if op.role != ENQUEUE}
    logs = ((name, recording.logs.get(name, "")) for name in sorted(acted or [f"{WORKER} 1"])[:3])
    return "".join(f"\nthe last output of {name}:{tail(log)}" for name, log in logs if log.strip())


def record_case(
    lanes: LanePool, case: Case, profile: IdleProfile
) -> tuple[Baseline, Recording, Recording]:
    first, second = _twice(lanes, case, profile)
    if (better := corrected(profile, first, second)) != profile:
        if better.varying != profile.varying:
            idle = lanes.ask(RecordIdle(case, frozenset(better.varying)))
            better = replace(idle, tokens=idle.tokens | better.tokens)
        profile, (first, second) = better, _twice(lanes, case, better)
    return build_baseline(profile, first, second), first, second


def _twice(lanes: LanePool, case: Case, profile: IdleProfile) -> tuple[Recording, Recording]:
    first = lanes.ask(RecordClean(case, profile, None))
    return first, lanes.ask(RecordClean(case, profile, first.pause))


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
        points=tuple(
            PointSummary(p.name, p.role, p.operation, p.whens, p.source, p.reads)
            for p in baseline.points
            if not p.chatter
        ),
        effects=dict(Counter(call.route for job in criteria.clean for call in job.effects)),
        state=dict(criteria.clean[0].state),
        rows=rows_of(baseline.clean),
        notes=tuple(fitness.notes(target, criteria)),
    )
