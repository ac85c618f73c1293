"""From a trial's history to its findings: every check, as a pure function."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from crashsweep.analysis import liveness, retries
from crashsweep.analysis.duplicates import duplicates
from crashsweep.analysis.endings import INCONSISTENT, Review
from crashsweep.analysis.outcome import NOBODY, Standard, outcomes, spell_rows
from crashsweep.model.durations import spell
from crashsweep.model.history import History
from crashsweep.model.result import Ending, Finding

# A user's check returns or yields a message for each thing that is wrong, or asserts.
Check = Callable[[History], str | Iterable[str] | None]

NEVER_FIRED = "the fault never fired: this run did not reach its point"
_OF_THE_WORKER = (
    liveness.stalled_worker,
    liveness.slow_shutdown,
    liveness.stranded_claim,
    liveness.worker_exit,
    retries.retry_storm,
    retries.retried_permanent,
)


@dataclass(frozen=True)
class Judgement:
    findings: tuple[Finding, ...] = ()
    endings: tuple[Ending, ...] = ()
    # Why the lack of a finding would not be a pass.
    doubt: str | None = None


def judge(history: History, standard: Standard, checks: Sequence[Check] = ()) -> Judgement:
    baseline = standard.baseline
    if history.unfired:
        return Judgement(doubt=NEVER_FIRED)
    if history.observed("final") is None:
        return Judgement(tuple(liveness.stalled_worker(history, baseline)))

    certain = [finding for check in _OF_THE_WORKER for finding in check(history, baseline)]
    # These say that something has not happened yet, which a longer wait could change.
    unbounded = list(retries.unbounded_retry(history, baseline))
    so_far = [*unbounded, *violations(history)]
    endings: list[Ending] = []
    in_store = False
    for index, seen in enumerate(outcomes(history, baseline.background)):
        review = Review(history, standard, index, seen)
        wrong = [*duplicates(seen, review.clean, standard), *review.misplaced_compensations()]
        certain += wrong
        if not isinstance(ending := review.ending(), Finding):
            endings += [] if wrong or seen.job is NOBODY else [ending]
        elif not unbounded and not (seen.job is NOBODY and "not-enqueued" in endings):
            so_far.append(ending)
            in_store |= bool(seen.places)
    certain += [finding for check in checks for finding in _own(check, history)]

    waiting = history.unsettled or in_store or bool(unbounded)
    if waiting and not standard.horizon_trusted and not retries.exhausted(history):
        doubt = (
            f"the job was still in the store after {spell(history.horizon)} on the real clock. "
            "Set `horizon` to longer than your recovery takes, and shorten its timers to match"
        )
        return Judgement(_once(certain), (), doubt)
    return Judgement(_once([*certain, *so_far]), tuple(endings))


def violations(history: History) -> Iterator[Finding]:
    final = history.observed("final")
    for name, rows in final.violations.items() if final else ():
        shown = spell_rows(rows, history.jobs[0], ()) if history.jobs else json.dumps(rows)
        fix = "make the writes that it relates in one transaction, and make a repeat a no-op"
        yield Finding(INCONSISTENT, f"invariant.{name} has rows: {shown}", fix)


def _own(check: Check, history: History) -> list[Finding]:
    name = getattr(check, "__name__", "check").strip("<>_").replace("_", "-")
    try:
        said = check(history)
        if said is not None and not isinstance(said, Iterable):
            raise TypeError(f"the check {name} returned {said!r}; return messages, or None")
        messages = [said] if isinstance(said, str) else list(said or ())
    except AssertionError as error:
        messages = [str(error).partition("\n")[0] or "an assertion failed"]
    return [Finding(name, str(message)) for message in messages]


def _once(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Failures first. Several jobs may show the same thing."""
    unique = {(finding.check, finding.message): finding for finding in findings}
    return tuple(sorted(unique.values(), key=lambda finding: finding.warning))
