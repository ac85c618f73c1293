"""From a trial's history to its findings: every check, as a pure function."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from crashsweep.analysis.baseline.outcome import NOBODY, Criteria, Outcome, spell_rows
from crashsweep.analysis.checks import keys, liveness, retries
from crashsweep.analysis.checks.catalogue import CHECKS, COMPARING, WITNESSED, findings
from crashsweep.analysis.checks.effects import DUPLICATE, of_the_probe
from crashsweep.analysis.checks.endings import INCONSISTENT, LOST, Review
from crashsweep.analysis.checks.stored import state_differs
from crashsweep.faults.kinds import KINDS
from crashsweep.model.durations import spell
from crashsweep.model.exchange import Call
from crashsweep.model.history import Action, Fired, History
from crashsweep.model.result import Ending, Finding

# A user's check returns or yields a message for each thing that is wrong, or asserts.
Check = Callable[[History], str | Iterable[str] | None]

_OF_THE_JOB = (DUPLICATE, LOST, INCONSISTENT)
NEVER_FIRED = "the fault never fired: this run did not reach its point"
_COUNTED = "a request that an idle worker sends by a count of its polls"
CEASED = f"{_COUNTED} has ceased to come"
YET_TO_COME = f"{_COUNTED} may be yet to come. Raise `polls` under [limit]"


@dataclass(frozen=True)
class Judgement:
    findings: tuple[Finding, ...] = ()
    endings: tuple[Ending, ...] = ()
    # Why the lack of a finding would not be a pass.
    doubt: str | None = None
    # What a pass would rest on.
    notes: tuple[str, ...] = ()
    keys_kept: dict[str, float] = field(default_factory=dict)
    # A doubt that no further run could settle, and that the target must.
    undeclared: str | None = None
    paid_twice: dict[str, int] = field(default_factory=dict)


def judge(history: History, criteria: Criteria, checks: Sequence[Check] = ()) -> Judgement:
    if history.unfired:
        return witnessed(history, criteria, NEVER_FIRED)
    in_time = _but_for_overtime(history)
    return replace(
        _judge(history, criteria, checks),
        keys_kept=keys.keys_kept(in_time, criteria),
        undeclared=keys.undeclared_key(in_time, criteria),
        paid_twice=dict(_billed(history, criteria) - _billed(criteria.baseline.clean, criteria)),
    )


def _billed(history: History, criteria: Criteria) -> Counter[str]:
    answered = (call for call in history.before_probe().each(Call) if call.status == 200)
    return Counter(call.route for call in answered if criteria.route(call.route).billed)


def witnessed(history: History, criteria: Criteria, doubt: str | None) -> Judgement:
    """What the provider did, to the very end. It counts whatever else is in doubt."""
    if len(history.before_probe().jobs) != len(criteria.baseline.clean.jobs):
        return Judgement(doubt=doubt)
    history = _but_for_overtime(history)
    (outcomes, probe), translation = (
        criteria.with_later_calls(history),
        criteria.translation(history),
    )
    found = []
    for index, seen in enumerate(outcomes):
        known = _as_far_as_known(seen, criteria.clean[index])
        review = Review(history, criteria, index, known, translation)
        for name, rule in CHECKS.items():
            found += findings(name, rule.of_job(review)) if rule.of_job and rule.witnessed else []
    for name, complaint in of_the_probe(probe, criteria) if probe else ():
        found += findings(name, [complaint])
    return Judgement(_once(found), doubt=doubt)


def compares(judgement: Judgement, criteria: Criteria) -> bool:
    """A finding rests on a value or an order, on which two clean runs may agree by chance."""
    return any(
        finding.check in COMPARING
        or any(criteria.route(name).idempotency == "natural" for name in finding.routes)
        for finding in judgement.findings
    )


def _but_for_overtime(history: History) -> History:
    """What follows a jump past the horizon says only that the horizon was too short."""
    jumped = any(action.kind == "overtime" for action in history.each(Action))
    return history.before_probe() if jumped else history


def _judge(history: History, criteria: Criteria, checks: Sequence[Check]) -> Judgement:
    doubt = next(_doubts(history), None)
    certain = list(witnessed(history, criteria, doubt).findings)
    if history.observed("final") is None:
        certain += findings("stalled-worker", liveness.stalled_worker(history, criteria))
        return Judgement(tuple(certain), doubt=doubt)

    history = _but_for_overtime(history)
    for name, rule in CHECKS.items():
        certain += findings(name, rule.of_run(history, criteria) if rule.of_run else ())
    # These say that something has not happened yet, which a longer wait could change.
    unbounded = findings("unbounded-retry", retries.unbounded_retry(history, criteria))
    so_far = [*unbounded, *violations(history)]
    endings: list[Ending] = []
    in_store, usual = False, all(KINDS[f.fault].script for f in history.each(Fired))
    for review in (reviews := _reviews(history, criteria)):
        seen = review.seen
        wrong = [
            f for name, r in CHECKS.items() if r.of_job for f in findings(name, r.of_job(review))
        ]
        certain += (finding for finding in wrong if finding.check not in WITNESSED)
        if not isinstance(ending := review.ending(), Finding):
            endings += [] if wrong or seen.job is NOBODY else [ending]
        elif not unbounded and not (seen.job is NOBODY and "not-enqueued" in endings):
            so_far.append(ending)
            in_store |= bool(seen.places)
        finished = ending in ("complete", "unfinished", "undone", "refused")
        as_far = seen.counts.keys() == review.clean.counts.keys()
        as_far &= not any(tally.missing for tally in review.tallies.values())
        usual &= finished and as_far and review.on_the_usual_path
    if usual and not unbounded:
        short = next(filter(None, (review.stopped_short() for review in reviews)), None)
        differences = state_differs(history.before_probe(), criteria, short)
        so_far += findings("state-differs", differences)
    certain += [finding for check in checks for finding in _own(check, history)]
    notes = tuple(dict.fromkeys(note for review in reviews for note in _repeated_reads(review)))
    notes += tuple(_unasked(history, criteria)) if any(j.status for j in history.jobs) else ()
    if fix := next(filter(None, (KINDS[fired.fault].fix for fired in history.each(Fired))), None):
        certain, so_far = (
            [replace(f, fix=fix, cause=fix) if f.check in _OF_THE_JOB else f for f in found]
            for found in (certain, so_far)
        )

    waiting = history.unsettled or in_store or bool(unbounded)
    if waiting and not criteria.horizon_trusted and not retries.exhausted(history):
        doubt = (
            f"the job was still in the store after {spell(history.horizon)} on the real clock. "
            "Set `horizon` to longer than your recovery takes, and shorten its timers to match"
        )
    elif not (history.given_up or YET_TO_COME in history.doubts):
        return Judgement(_once([*certain, *so_far]), tuple(endings), doubt, notes)
    return Judgement(_once(certain), (), doubt, notes)


def _reviews(history: History, criteria: Criteria) -> list[Review]:
    translation = criteria.translation(history)
    return [
        Review(history, criteria, index, _as_far_as_known(seen, criteria.clean[index]), translation)
        for index, seen in enumerate(criteria.outcomes(history))
    ]


def _as_far_as_known(seen: Outcome, clean: Outcome) -> Outcome:
    """A job can run though its enqueuer never gave the name that a query needs."""
    return replace(seen, state={**clean.state, **seen.state}) if seen.effects else seen


def _unasked(history: History, criteria: Criteria) -> Iterator[str]:
    for seen, clean in zip(criteria.outcomes(history), criteria.clean, strict=True):
        for name in sorted(clean.state.keys() - seen.state.keys()) if seen.effects else ():
            yield f"state.{name} was not checked: `enqueue` did not give the name that it uses"


def _doubts(history: History) -> Iterator[str]:
    for process, seconds in history.given_up.items():
        yield (
            f"{process} computed for {spell(seconds)} without a word or a sleep, and time then "
            "passed without it. If it was at work, raise `computing` under [limit]"
        )
    yield from history.doubts


def _repeated_reads(review: Review) -> Iterator[str]:
    seen, clean = (
        Counter(call.route for call in outcome.calls if call.assumed and call.outcome == "read")
        for outcome in (review.seen, review.clean)
    )
    for route, count in seen.items():
        if count > max(clean[route], 1):
            yield (
                f"{route} was repeated, on the assumption that it is harmless. If it acts, "
                "declare its route with effect = true; if not, with effect = false"
            )


def violations(history: History) -> Iterator[Finding]:
    final = history.observed("final")
    for name, rows in final.violations.items() if final else ():
        shown = spell_rows(rows, history.jobs[0], ()) if history.jobs else json.dumps(rows)
        fix = "make the writes that it relates in one transaction, and make a repeat a no-op"
        yield Finding(
            INCONSISTENT, f"invariant.{name} has rows: {shown}", fix, place=f"invariant.{name}"
        )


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


def _once(found: Iterable[Finding]) -> tuple[Finding, ...]:
    """Failures first. Several jobs may show the same thing."""
    unique = {(finding.check, finding.message): finding for finding in found}
    return tuple(sorted(unique.values(), key=lambda finding: finding.warning))
