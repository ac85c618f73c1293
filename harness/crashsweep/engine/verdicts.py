"""From a plan to a result that can be trusted: run it, judge it, and replay a failure first."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from crashsweep.analysis.accepts import failing, verdict_of, with_accepts
from crashsweep.analysis.judge import Check, Judgement, judge
from crashsweep.analysis.liveness import may_have_stalled
from crashsweep.analysis.points import job_operations, recovery_points
from crashsweep.analysis.story import rows_of
from crashsweep.engine.lane import Run
from crashsweep.engine.pace import FINE, GROWTH, Care
from crashsweep.engine.planning import Family, aim
from crashsweep.engine.session import Session
from crashsweep.engine.trial import wants_probe
from crashsweep.model.errors import RigFailure
from crashsweep.model.exchange import Call
from crashsweep.model.history import Fired, History, Lifecycle
from crashsweep.model.plan import ENQUEUE, Fault, Plan
from crashsweep.model.result import Landing, TrialResult

# A failure that its first replay does not confirm is run this many times in all.
RUNS = 5
LOG_LINES, LOG_WIDTH = 40, 400


@dataclass(frozen=True)
class Performed:
    plan: Plan
    result: TrialResult
    history: History
    judgement: Judgement


@dataclass(frozen=True)
class _Judged:
    run: Run
    judgement: Judgement
    failures: frozenset[str]


class Verdicts:
    def __init__(self, session: Session, checks: Sequence[Check] = ()) -> None:
        self._session, self._checks = session, checks
        self._strict = session.options.strict

    def plan(self, case: str, faults: Sequence[Fault], *, probe: bool = False) -> Plan:
        """Each later fault is aimed at the recovery from those before, which is run to see it."""
        plan, points = Plan(case), self._session.survey.standards[case].baseline.points
        for fault in faults:
            if plan.injections:
                points = recovery_points(self._attempt(plan, None).run.history)
            plan = replace(plan, injections=(*plan.injections, aim(fault, points)))
        return replace(plan, probe=probe)

    def family(self, family: Family) -> list[TrialResult]:
        first = self.perform(family.plan)
        results = [done.result for done in first]
        alone = all(fired.alone for fired in first[0].history.each(Fired))
        sure = all(not d.judgement.doubt and not d.result.flaky for d in first)
        for twin in family.twins:
            shared = [self._share(done, replace(twin, probe=done.plan.probe)) for done in first]
            # A failure that only the twin leaves unaccepted has not been replayed.
            unconfirmed = any(
                s.verdict == "fail" and done.result.verdict != "fail"
                for s, done in zip(shared, first, strict=True)
            )
            if alone and sure and not unconfirmed:
                results += shared
            else:
                results += [done.result for done in self.perform(twin)]
        return results

    def perform(self, plan: Plan) -> list[Performed]:
        """The trial and then, where it leaves open whether the worker stalled, a probe."""
        done = self._confirmed(plan)
        history, baseline = done.history, self._session.survey.standards[plan.case].baseline
        if plan.probe or _stalled(done.judgement) or history.observed("final") is None:
            return [done]
        if wants_probe(history.before_probe()) and (
            self._session.options.exhaustive or may_have_stalled(history, baseline)
        ):
            return [done, self._confirmed(replace(plan, probe=True))]
        return [done]

    def _confirmed(self, plan: Plan) -> Performed:
        runs = [self._attempt(plan, None)]
        if runs[0].run.trouble or runs[0].run.history.unfired:
            runs = [self._attempt(plan, _care(runs[0].run.history))]
        fast = runs[0]
        if not fast.failures:
            return self._performed(plan, fast, runs)
        care = _care(fast.run.history)
        runs.append(self._attempt(plan, care))
        if runs[1].failures == fast.failures:
            return self._performed(plan, runs[1], runs)
        runs += [self._attempt(plan, care) for _ in range(RUNS - 2)]
        careful = runs[1:]
        agreed = len({(run.failures, run.judgement.doubt) for run in careful}) == 1
        if agreed and not careful[0].judgement.doubt and _took_big_steps(fast.run.history):
            return self._performed(plan, careful[0], runs)
        failed = [run for run in runs if run.failures]
        flaky = (len(failed), len(runs)) if len(failed) < len(runs) else None
        return self._performed(plan, max(failed, key=lambda run: len(run.failures)), runs, flaky)

    def _attempt(self, plan: Plan, care: Care | None) -> _Judged:
        session = self._session
        standard = session.survey.standards[plan.case]
        try:
            run = session.lanes.run(standard.baseline, plan, care, session.options.exhaustive)
        except RigFailure as error:
            clock, horizon = session.survey.blueprint.clock, session.survey.horizon
            nothing = History(plan.id, plan.case, clock, horizon, (), ())
            run = Run(nothing, {}, 0, f"the harness failed twice, and not the worker: {error}")
        judgement = (
            Judgement(doubt=run.trouble)
            if run.trouble
            else judge(run.history, standard, self._checks)
        )
        landings = _landings(plan, run.history)
        findings = with_accepts(judgement.findings, session.target.accepts, plan.case, landings)
        return _Judged(run, replace(judgement, findings=findings), failing(findings, self._strict))

    def _performed(
        self, plan: Plan, shown: _Judged, runs: list[_Judged], flaky: tuple[int, int] | None = None
    ) -> Performed:
        history, judgement = shown.run.history, shown.judgement
        verdict = verdict_of(judgement.findings, judgement.doubt, self._strict)
        telling = verdict != "pass" or judgement.findings
        result = TrialResult(
            id=plan.id,
            target=self._session.label,
            case=plan.case,
            verdict=verdict,
            faults=_landings(plan, history),
            findings=judgement.findings,
            real_s=round(runs[0].run.real_s, 3),
            virtual_s=round(history.duration, 3),
            endings=judgement.endings,
            reason=judgement.doubt if verdict == "inconclusive" else None,
            flaky=flaky,
            replay=self._replay(plan),
            saved=self._session.archive.save(history, shown.run.logs),
            rows=rows_of(history, stalled=plan.probe or _stalled(judgement)),
            logs={name: _tail(log) for name, log in shown.run.logs.items() if telling and log},
        )
        return Performed(plan, result, history, judgement)

    def _share(self, done: Performed, twin: Plan) -> TrialResult:
        landings = _landings(twin, None)
        accepts = self._session.target.accepts
        findings = with_accepts(done.judgement.findings, accepts, twin.case, landings)
        return TrialResult(
            id=twin.id,
            target=done.result.target,
            case=twin.case,
            verdict=verdict_of(findings, None, self._strict),
            faults=landings,
            findings=findings,
            endings=done.result.endings,
            same_as=done.result.id,
            replay=self._replay(twin),
        )

    def _replay(self, plan: Plan) -> str:
        """It names what decides the verdict, and nothing that is particular to this machine."""
        options, label = self._session.options, self._session.label
        words = ["crashsweep", "replay", plan.id, *([] if label == "crashsweep.toml" else [label])]
        words += ["--clock", options.clock] if options.clock == "real" else []
        words += ["--horizon", f"{options.horizon:g}s"] if options.horizon else []
        words += ["--strict"] if options.strict else []
        for name, value in options.env:
            words += ["--env", f"{name}={value}"]
        return shlex.join(words)


def _stalled(judgement: Judgement) -> bool:
    return any(finding.check == "stalled-worker" for finding in judgement.findings)


def _landings(plan: Plan, history: History | None) -> tuple[Landing, ...]:
    fired = list(history.each(Fired)) if history else []
    landings = []
    for index, injection in enumerate(plan.injections):
        fault, point = injection.fault, injection.point
        recorded = point.operation if point else ENQUEUE
        operation = fired[index].operation if index < len(fired) else recorded
        landing = Landing(
            fault.name, fault.when, fault.process, fault.point, operation, fault.detail
        )
        landings.append(landing)
    return tuple(landings)


def _moments(history: History) -> list[float]:
    events = history.before_probe().events
    others = [event.at for event in events if isinstance(event, Call | Lifecycle | Fired)]
    return sorted([0, *others, *(op.at for op in job_operations(events))])


def _care(history: History) -> Care:
    calls = len(list(history.before_probe().each(Call)))
    return Care(until=max(60.0, 1.25 * _moments(history)[-1]), calls=calls)


def _took_big_steps(history: History) -> bool:
    """Whether the job was ever quiet for long enough that the clock overshot timers."""
    gaps = (later - earlier for earlier, later in pairwise(_moments(history)))
    return history.clock == "virtual" and (history.unsettled or max(gaps) * GROWTH > FINE)


def _tail(log: str) -> str:
    return "\n".join(line[:LOG_WIDTH] for line in log.splitlines()[-LOG_LINES:])
