"""Why a job went wrong, by the evidence of its trial, and the change that can mend it there."""

from collections.abc import Sequence
from typing import NamedTuple

from crashsweep.analysis.baseline.outcome import Criteria, Outcome
from crashsweep.analysis.baseline.status import traceable
from crashsweep.analysis.checks.recipes import Recipe
from crashsweep.analysis.checks.stored import writes_of
from crashsweep.analysis.story import hung, own_writes
from crashsweep.faults.kinds import KINDS
from crashsweep.model.durations import spell
from crashsweep.model.exchange import CALLS, Call
from crashsweep.model.history import Fired, History, Operation
from crashsweep.model.target import Route, Source

_NOT_RETRIED, _RECORDED_FIRST = "a failure is not retried", "the work is recorded before its effect"


class Advice(NamedTuple):
    fix: str
    # As in `Finding`.
    cause: str


def for_a_repeat(route: Route, effects: Sequence[Call], source: str) -> Advice:
    """`source` is what a key should be made from."""
    if len(routes := dict.fromkeys(call.route for call in effects)) > 1:
        fix = (
            f"{' and '.join(routes)} both acted: while the outcome at one is unknown, try that one "
            "again with the same key, and fail over only once it has refused"
        )
        return Advice(fix, f"{route.name} fails over too soon")
    if expired := next((call for call in effects if call.key_expired), None):
        fix = (
            f"the key had expired when the job came back after {spell(expired.at - effects[0].at)}"
            "; recover sooner, or look the effect up before repeating it"
        )
        return Advice(fix, f"{route.name} outlasts its key")
    return Advice(_made_safe(route, effects, source), f"{route.name} is not safe to repeat")


def _made_safe(route: Route, effects: Sequence[Call], source: str) -> str:
    if route.store:
        return (
            "write the record in one transaction with the offset of the record that led to it. If "
            'its readers skip a repeat, set delivery = "at-least-once"'
        )
    if route.idempotency == "natural":
        return "the attempts sent different requests; make each attempt send the same one"
    if not isinstance(route.idempotency, Source):
        check = f"ask {route.lookup} first" if route.lookup else "escalate it, or give it up"
        ignores = ", and ignores yours" * any(call.key for call in effects)
        return (
            f"{route.vendor or 'the provider'} takes no key{ignores}: record the attempt before "
            f"the call, and when its outcome is unknown, {check}. If a repeat does no harm, set "
            'delivery = "at-least-once"'
        )
    name, keys = route.idempotency.name, [call.key for call in effects]
    if not any(keys):
        article = "an" if name[:1].upper() in "AEIOU" else "a"
        what = name if route.idempotency.place == "header" else f"{name} field"
        fix = f"send {article} {what} derived from {source}"
        if not route.key_declared:
            fix = f'if the provider honours one, {fix}, and declare idempotency = "key"'
    elif not all(keys):
        fix = f"only some attempts sent their {name}; send it on each"
    else:
        fix = f"the {name} changed between attempts; derive it from {source}"
    return Recipe.DERIVED_KEY.after(fix)


def for_a_stall(history: History) -> Advice:
    service = [*history.each(Fired)][-1].point.partition(" ")[0]
    fix = (
        f"put a deadline on each request to {service} and reconnect after an error, or exit so "
        "that the worker is replaced"
    )
    return Advice(Recipe.EXIT_ON_ERROR.after(fix), f"the worker stalls on {service}")


def for_a_job_never_queued(places: Sequence[str], criteria: Criteria) -> Advice:
    fix = (
        f"it is left in {', '.join(places[:3])}: write the job in the same transaction as the "
        "data, or through an outbox"
    )
    rows = [place for place in places if _shapes_that_finish(place, criteria)]
    return Advice(Recipe.OUTBOX.after(fix), _unqueued(rows or places))


def for_an_unrecorded_effect(history: History, criteria: Criteria, seen: Outcome) -> Advice:
    """Running the job again is no advice while that would repeat the effect."""
    for call in reversed(seen.effects):
        route = criteria.route(seen.route_of(call))
        keyed = call.key and isinstance(route.idempotency, Source)
        if not (route.may_repeat or (keyed and route.key_declared)):
            fix, cause = for_a_repeat(route, [call], "the job's id")
            fix = 'declare idempotency = "key" if the provider honours it' if keyed else fix
            why = "the provider acted and the store does not say so. To run the job again safely"
            return Advice(f"{why}: {fix}", cause)
    fix, cause = for_a_loss(history, criteria, seen)
    return Advice(f"the provider acted and the store does not say so: {fix}", cause)


def for_a_loss(history: History, criteria: Criteria, seen: Outcome) -> Advice:
    """Where the job is at the end comes first, since that says what could bring it back."""
    history = history.before_probe()
    if not (faults := list(history.each(Fired))):
        return Advice("make a job that did not finish run again", "nothing runs the job again")
    if hung(history):
        return for_a_stall(history)
    written, made = criteria.baseline.written, writes_of(history)
    queued = [p for p in seen.places if p not in written or written[p].of_queue]
    unfinished = [p for p in seen.places if _shapes_that_finish(p, criteria) - made.keys()]
    after = history.events[history.events.index(faults[-1]) :]
    usual = {point.shape for point in criteria.baseline.points if point.steady}
    # An app may know its job by a row's number, so that none of its writes has the job's id.
    named = own_writes(criteria.baseline.clean.events)
    unnamed = set() if named else usual
    writes, later = own_writes(history.events, unnamed), own_writes(after, unnamed)
    clean = named or own_writes(criteria.baseline.clean.events, unnamed)
    if queued and not _has_all(writes, usual.intersection(op.shape for op in clean)):
        return _not_retried(later[-1]) if later else _still_held(queued, writes)
    if unfinished:
        fix = (
            f"{unfinished[0]} still has the job as unfinished, and the queue has let it go: have "
            "a periodic task queue such rows again"
        )
        return Advice(Recipe.RECONCILE.after(fix), _unqueued(unfinished))
    kind, at_a_call = KINDS[faults[-1].fault], faults[-1].point.startswith(CALLS)
    if kind.fate == "signalled":
        fix = "on SIGTERM, finish the work in hand, in background threads too, before exiting"
        return Advice(Recipe.GRACEFUL_STOP.after(fix), "shutdown drops the work in hand")
    if at_a_call and kind.fate != "killed":
        return _not_retried(None)
    return _dropped(writes[: len(writes) - len(later)] or writes, seen, criteria)


def with_its_risk(fix: str, cause: str, route: Route) -> str:
    """Where no key can stop a repeat, sending again trades a loss for one."""
    keyless = route.idempotency == "none" and not route.may_repeat
    if not (keyless and cause in (_NOT_RETRIED, _RECORDED_FIRST)):
        return fix
    return f'{fix}. With no key it may then come twice: if it may, set delivery = "at-least-once"'


def _unqueued(places: Sequence[str]) -> str:
    return f"{places[0]} has a job that the queue has not"


def _shapes_that_finish(place: str, criteria: Criteria) -> set[str]:
    """The job's writes to a place of the app's own that `enqueue` has filled."""
    written = criteria.baseline.written.get(place)
    enqueued = criteria.outcomes(criteria.baseline.clean, "enqueued")
    if not written or written.of_queue or all(place not in each.places for each in enqueued):
        return set()
    return {s for name, each in written.columns.items() if name not in written.own for s in each}


def _has_all(writes: Sequence[Operation], shapes: set[str]) -> bool:
    return bool(shapes) and shapes <= {op.shape for op in writes}


def _not_retried(last: Operation | None) -> Advice:
    how = f"the job is given up at `{last.name}`" if last else "a call that fails is not sent again"
    return Advice(f"{how}: retry it, with growing pauses and a limit", _NOT_RETRIED)


def _still_held(places: Sequence[str], writes: Sequence[Operation]) -> Advice:
    if not writes:
        return Advice(f"no worker takes the job from {places[0]}", "the job is never claimed")
    fix = (
        f"nothing takes back a job whose worker has stopped after `{writes[-1].name}`: give the "
        "claim an expiry, and run the job again once that has passed"
    )
    return Advice(fix, "a claim never expires")


def _dropped(writes: Sequence[Operation], seen: Outcome, criteria: Criteria) -> Advice:
    """No store says that anything is left to do."""
    if not (writes and traceable(criteria.baseline)):
        return Advice("make a job that did not finish run again", "nothing runs the job again")
    own = (each for each in criteria.baseline.written.values() if not each.of_queue)
    data = {shape for each in own for shapes in each.columns.values() for shape in shapes}
    last = next((write for write in reversed(writes) if write.shape in data), writes[-1])
    if seen.places and last.nth_sent:
        fix = (
            f"`{last.name}` records the work before its effect: store what is still to be sent in "
            "that transaction, and send it from there"
        )
        return Advice(Recipe.OUTBOX.after(fix), _RECORDED_FIRST)
    fix = (
        f"after `{last.name}` nothing says that the job is still to do: keep it, in the queue or "
        "in a table of your own, until its effects are done"
    )
    return Advice(fix, "the job is let go before its effect")
