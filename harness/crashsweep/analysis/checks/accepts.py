"""`[[accept]]`: which findings an entry covers, and whether it is still needed."""

from collections.abc import Sequence
from dataclasses import replace

from crashsweep.model.plan import Plan, matches
from crashsweep.model.result import AcceptUse, Finding, Landing, TrialResult, Verdict
from crashsweep.model.target import Accept


def covers(entry: Accept, case: str, fault: str, when: str, point: str) -> bool:
    return (
        entry.case in (None, case)
        and entry.when in (None, when)
        and fault in entry.faults
        and any(matches(glob, point) for glob in entry.points)
    )


def _covers_trial(entry: Accept, case: str, landings: Sequence[Landing]) -> bool:
    """With several faults, one that is known to do this harm by itself explains it."""
    return any(covers(entry, case, each.fault, each.when, each.point) for each in landings)


def with_accepts(
    findings: Sequence[Finding], entries: Sequence[Accept], case: str, landings: Sequence[Landing]
) -> tuple[Finding, ...]:
    reasons = {e.check: e.reason for e in reversed(entries) if _covers_trial(e, case, landings)}
    return tuple(replace(finding, accepted=reasons.get(finding.check)) for finding in findings)


def failing(findings: Sequence[Finding], strict: bool) -> frozenset[str]:
    return frozenset(f.check for f in findings if f.accepted is None and (strict or not f.warning))


def verdict_of(findings: Sequence[Finding], doubt: str | None, strict: bool) -> Verdict:
    return "fail" if failing(findings, strict) else "inconclusive" if doubt else "pass"


def use_of(
    entry: Accept, target: str, every: Sequence[Plan], trials: Sequence[TrialResult]
) -> AcceptUse:
    """`every` is each trial that the target could have, whatever this run selected."""
    wanted = {
        plan.id
        for plan in every
        for fault in (injection.fault for injection in plan.injections)
        if covers(entry, plan.case, fault.name, fault.when, fault.point)
    }
    ran = [t for t in trials if t.id in wanted and t.verdict != "inconclusive"]
    covered = [t for t in trials if _covers_trial(entry, t.case, t.faults)]
    occurred = sum(any(f.check == entry.check for f in trial.findings) for trial in covered)
    text = f"{entry.check} under {', '.join(entry.faults)} at {', '.join(entry.points)}"
    text += f" ({entry.when})" if entry.when else ""
    text += f" in case {entry.case}" if entry.case else ""
    return AcceptUse(target, text, len(wanted), len(ran), occurred)
