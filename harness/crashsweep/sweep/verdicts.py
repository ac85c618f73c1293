"""From a plan to a result that can be trusted: run it, judge it, and replay a failure first."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from crashsweep.analysis.baseline.points import recovery_points
from crashsweep.analysis.checks.accepts import failing, verdict_of, with_accepts
from crashsweep.analysis.checks.judge import Check, Judgement, judge
from crashsweep.analysis.checks.liveness import died_idle, may_have_stalled
from crashsweep.analysis.story import rows_of
from crashsweep.lane.lane import Run
from crashsweep.lane.steps import FineSteps
from crashsweep.lane.trial import wants_probe
from crashsweep.model import shortcuts
from crashsweep.model.errors import OwnBug, RigFailure
from crashsweep.model.history import Fired, History
from crashsweep.model.plan import ENQUEUE, Fault, Plan
from crashsweep.model.result import Landing, TrialResult
from crashsweep.sweep.confirm import Confirmed, Judged, confirm, late_exits
from crashsweep.sweep.plans import EquivalentTrials, aim
from crashsweep.sweep.session import Session

# These hold a value against the clean runs', which may agree by chance.
_BY_COMPARISON = ("wrong-effect", "state-differs")
LOG_LINES, LOG_WIDTH = 40, 400


@dataclass(frozen=True)
class Performed:
    plan: Plan
    result: TrialResult
    history: History
    judgement: Judgement


class Verdicts:
    def __init__(self, session: Session, checks: Sequence[Check] = ()) -> None:
        self._session, self._checks = session, checks
        self._strict = session.options.strict

    def plan(self, case: str, faults: Sequence[Fault], *, probe: bool = False) -> Plan:
        """Each later fault is aimed at the recovery from those before, which is run to see it."""
        plan, points = Plan(case), self._session.survey.criteria_by_case[case].baseline.points
        for fault in faults:
            if plan.injections:
                points = recovery_points(self._attempt(plan, None).run.history)
            plan = replace(plan, injections=(*plan.injections, aim(fault, points)))
        return replace(plan, probe=probe)

    def family(self, family: EquivalentTrials) -> list[TrialResult]:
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
        history, baseline = done.history, self._session.survey.criteria_by_case[plan.case].baseline
        if plan.probe or _stalled(done.judgement) or history.observed("final") is None:
            return [done]
        if not wants_probe(history.before_probe()) or died_idle(history):
            return [done]
        if self._session.options.exhaustive or may_have_stalled(history, baseline):
            return [done, self._confirmed(replace(plan, probe=True))]
        used = (*done.result.shortcuts, shortcuts.ONE_PROBE)
        return [replace(done, result=replace(done.result, shortcuts=used))]

    def _confirmed(self, plan: Plan) -> Performed:
        survey = self._session.survey
        baseline = survey.criteria_by_case[plan.case].baseline
        confirmed = confirm(partial(self._attempt, plan), baseline, exact=survey.config.exact)
        return self._performed(plan, confirmed)

    def _attempt(self, plan: Plan, care: FineSteps | None) -> Judged:
        session = self._session
        criteria = session.survey.criteria_by_case[plan.case]
        try:
            run = session.lanes.run(criteria.baseline, plan, care, session.options.exhaustive)
            judgement = (
                Judgement(doubt=run.trouble)
                if run.trouble
                else judge(run.history, criteria, self._checks)
            )
            if any(finding.check in _BY_COMPARISON for finding in judgement.findings):
                wider = session.controls.widen(criteria, session.lanes)
                judgement = judge(run.history, wider, self._checks)
        except RigFailure as error:
            clock, horizon = session.survey.config.clock, session.survey.horizon
            often = "" if isinstance(error, OwnBug) else " twice"
            trouble = f"the harness failed{often}, and not the worker: {error}"
            run = Run(History(plan.id, plan.case, clock, horizon, (), ()), {}, 0, trouble)
            judgement = Judgement(doubt=trouble)
        landings = _landings(plan, run.history)
        findings = with_accepts(judgement.findings, session.target.accepts, plan.case, landings)
        return Judged(run, replace(judgement, findings=findings), failing(findings, self._strict))

    def _performed(self, plan: Plan, confirmed: Confirmed) -> Performed:
        session, shown, runs = self._session, confirmed.shown, confirmed.runs
        history, judgement = shown.run.history, shown.judgement
        if confirmed.late:
            late = with_accepts(
                confirmed.late, session.target.accepts, plan.case, _landings(plan, history)
            )
            judgement = replace(judgement, findings=(*judgement.findings, *late))
            session.archive.save(
                replace(runs[0].run.history, id=f"{plan.id} late"), runs[0].run.logs
            )
        used = history.shortcuts
        if late_exits(history, session.survey.criteria_by_case[plan.case].baseline):
            used += (shortcuts.LATE_EXIT,)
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
            flaky=confirmed.flaky,
            replay=self._replay(plan),
            saved=self._session.archive.save(history, shown.run.logs),
            rows=rows_of(history, stalled=plan.probe or _stalled(judgement)),
            logs={name: _tail(log) for name, log in shown.run.logs.items() if telling and log},
            shortcuts=used,
            notes=judgement.notes,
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
            shortcuts=(shortcuts.SHARED, *done.result.shortcuts),
            notes=done.result.notes,
        )

    def _replay(self, plan: Plan) -> str:
        """It names what decides the verdict, and nothing that is particular to this machine."""
        options, label = self._session.options, self._session.label
        words = ["crashsweep", "replay", plan.id, *([] if label == "crashsweep.toml" else [label])]
        words += ["--clock", options.clock] if options.clock in ("real", "exact") else []
        words += [] if options.polls is None else ["--polls", str(options.polls)]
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


def _tail(log: str) -> str:
    return "\n".join(line[:LOG_WIDTH] for line in log.splitlines()[-LOG_LINES:])
