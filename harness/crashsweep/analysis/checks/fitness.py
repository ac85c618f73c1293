"""Whether the clean run is fit to be a baseline, and what a pass against it rests on."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

from crashsweep.analysis.baseline.jobs import is_idle
from crashsweep.analysis.baseline.outcome import NOBODY, Criteria, spell_rows
from crashsweep.analysis.baseline.points import from_probe, job_operations, left_out
from crashsweep.analysis.baseline.status import traceable
from crashsweep.analysis.checks.effects import DUPLICATE, repeats_in_clean, times
from crashsweep.analysis.checks.judge import violations
from crashsweep.analysis.checks.liveness import probe_ran
from crashsweep.analysis.checks.stored import compared, not_compared
from crashsweep.model.baseline import Recording
from crashsweep.model.durations import spell
from crashsweep.model.exchange import Call
from crashsweep.model.history import Action, Event, History
from crashsweep.model.plan import ENQUEUE
from crashsweep.model.target import FAILED, Expect, Rows, Target, fill
from crashsweep.model.thresholds import MAX_POINTS, REAL_DIRECTLY

Flaw = tuple[Literal["fail", "inconclusive"], str]

_LISTED = 8


def flaws(
    target: Target,
    expects: Mapping[str, Expect],
    criteria: Criteria,
    first: Recording,
    second: Recording,
    hints: Iterable[str] = (),
) -> Iterator[Flaw]:
    """The first one is the cause: later ones may only follow from it.

    `hints` say how else a worker may miss its job.
    """
    baseline, expect = criteria.baseline, expects[criteria.baseline.case]
    if not any(point.role != ENQUEUE and not point.idle for point in baseline.points):
        yield "inconclusive", (
            f"the worker did nothing with the job in {spell(baseline.clean.horizon)}. Check that "
            f"`enqueue` and `worker` use the same queue{''.join(f'. {hint}' for hint in hints)}"
        )  # fmt: skip
    final = baseline.clean.observed("final")
    for name, rows in final.state[0].items() if final else ():
        if rows and rows[-1][:1] == [FAILED] and len(rows[-1]) == 3:
            how = f"exited with status {rows[-1][1]} after a clean run: {rows[-1][2]}"
            yield "inconclusive", f"the command of state.{name} {how}"
    yield from _repeats(expect, criteria)
    yield from _unmet(expect, criteria)
    for finding in violations(baseline.clean):
        yield "fail", f"with no fault at all, {finding.message}"
    for service in target.services:
        if service.name not in first.services | baseline.idle_profile.services:
            yield "inconclusive", (
                f"nothing was sent to {service.name}. Take it out of `services`, or give the "
                "worker its address through [env]"
            )  # fmt: skip
    yield from _uncalled(target, expects.values(), criteria)
    yield from _like_an_idle_call(criteria)
    before = criteria.outcomes(baseline.clean, "enqueued")
    if not any(
        clean.effects or clean.refused or clean.escalated or clean.state != start.state
        for clean, start in zip(criteria.clean, before, strict=True)
    ):
        yield "inconclusive", (
            "the job has nothing to observe: it made no effect at PROVIDER_URL and changed no "
            "[state]"
        )  # fmt: skip
    yield from _differences(criteria, second.history)
    yield from _second_job(criteria, second.history)
    if len(baseline.points) > MAX_POINTS:
        count = len(baseline.points)
        yield "inconclusive", f"the job has {count:,} points; the limit is {MAX_POINTS:,}"


def _repeats(expect: Expect, criteria: Criteria) -> Iterator[Flaw]:
    baseline = criteria.baseline
    for history in (baseline.clean, baseline.repeats[0], baseline.second):
        outcomes = criteria.outcomes(history)
        seen = list(zip(outcomes, criteria.patterns, strict=True))
        if history is baseline.second and (later := criteria.with_later_calls(history)[1]):
            # A repeat that comes by chance may have spared the first job, twice.
            seen = [(later, criteria.patterns[0])]
        for outcome, patterns in seen:
            # Calls that name no job may come once from each.
            allowed = len(outcomes) - 1 if outcome.job is NOBODY else 1
            for calls in repeats_in_clean(outcome, patterns, history):
                route, count = calls[0].route, len(calls)
                if count > allowed and expect.effects.get(route, 0) < 2:
                    yield "fail", (
                        f"{DUPLICATE}: with no fault at all, {route} took effect {times(count)} "
                        f"with the same request, at {spell(calls[0].at)} and {spell(calls[1].at)}. "
                        "Renew the job's claim while it runs, and send a key. If the repeat is "
                        f'meant, put effects = {{ "{route}" = {outcome.counts[route]} }} under '
                        "[expect]"
                    )  # fmt: skip


def _unmet(expect: Expect, criteria: Criteria) -> Iterator[Flaw]:
    *jobs, unowned = criteria.clean
    for route, wanted in expect.effects.items():
        for clean in jobs:
            own, shared = (Counter(call.route for call in o.effects) for o in (clean, unowned))
            together = clean.counts[route] + unowned.counts[route] / len(jobs)
            made = own[route] + shared[route] / len(jobs)
            if made != wanted and (together != wanted or criteria.route(route).same_as):
                yield "fail", f"the clean run has {made:g} x {route}, but `expect` says {wanted}"
    for name, rows in expect.state.items():
        for clean in jobs:
            said = spell_rows(_filled(rows, clean.job.names), clean.job, clean.calls)
            if (found := clean.state[name]) != said:
                yield "fail", f"the clean run leaves state.{name} {found}, but `expect` says {said}"


def _filled(rows: Rows, names: Mapping[str, str]) -> Rows:
    return [[fill(v, names) if isinstance(v, str) else v for v in row] for row in rows]


def _differences(criteria: Criteria, again: History) -> Iterator[Flaw]:
    start = "the clean run does not repeat:"
    repeat = criteria.outcomes(again)
    for one, other in zip(criteria.clean, repeat, strict=True):
        for route in one.counts | other.counts:
            if (first := one.counts[route]) != (second := other.counts[route]):
                yield "inconclusive", f"{start} {first} x {route} in one run, {second} in the next"
        for name, rows in one.state.items():
            if rows != other.state[name]:
                yield "inconclusive", (
                    f"{start} state.{name} is {rows} in one run and {other.state[name]} in the "
                    "next. Leave times and random values out of the query"
                )  # fmt: skip
        if one.escalated != other.escalated:
            yield "inconclusive", f"{start} the job is escalated in one run and not in the next"


def _second_job(criteria: Criteria, again: History) -> Iterator[Flaw]:
    baseline = criteria.baseline
    later = (event for event in from_probe(again) if isinstance(event, Call))
    calls = [call for call in later if not is_idle(call, baseline.idle_profile)]
    used = {call.key for call in again.effects() if call.key}
    for route in criteria.clean[0].counts | criteria.clean[-1].counts:
        attempts = [call for call in calls if criteria.clean[0].route_of(call) == route]
        if any(call.outcome == "effect" for call in attempts):
            continue
        if reused := next((call for call in attempts if call.key in used), None):
            yield "fail", (
                f"a second job made no {route} of its own: it sent the first job's key, "
                f"{reused.key!r}. Derive the key from the job's id, and pass {{job}} to `enqueue`"
            )  # fmt: skip
        elif not any(call.outcome == "replayed" for call in attempts):
            yield "inconclusive", (
                f"a second job made no {route} of its own. Pass {{job}} to `enqueue`, so that "
                "each job is a new one, and let `setup` leave enough for two"
            )  # fmt: skip
    if not probe_ran(again, baseline):
        yield "inconclusive", "a second job, enqueued after the first had ended, did not run"


def notes(target: Target, criteria: Criteria) -> Iterator[str]:
    """What a pass rests on."""
    clean, places = criteria.baseline.clean, compared(criteria)
    if not target.state:
        yield "state not checked" + (f", beyond {_listed(places)}" if places else "")
    for route in dict.fromkeys(call.route for call in clean.effects() if call.assumed):
        if criteria.route(route).idempotency == "natural":
            yield f"{route} is not declared, so it is assumed to be naturally idempotent"
    if criteria.clean[-1].effects:
        yield "some effects do not say which job made them, so those are counted together"
    late = criteria.baseline.idle_profile.late_readers.values()
    for group in sorted({group for readers in late for group, _, _ in readers}):
        yield f"{group} skips what came before it first joined, so it is taken to have joined early"
    if criteria.baseline.next_cycle < math.inf:
        yield "the job has its effects anew each day, so a trial watches a third of a day"
    if not traceable(criteria.baseline):
        yield "the job's id is not visible in the stores, so a lost job looks like a waiting one"


def method(criteria: Criteria) -> Iterator[str]:
    if places := compared(criteria):
        yield f"compared with the clean run: {_listed(places)}"
    if own := list(not_compared(criteria.baseline)):
        yield f"not compared, as the queue's own or too big: {_listed(own)}"
    if names := [point.name for point in criteria.baseline.points if point.by_driver]:
        yield f"a driver's own statements take a fault only with --exhaustive: {_listed(names)}"
    if count := sum(point.inner for point in criteria.baseline.points):
        yield (
            "a loop is swept at its first, a middle and its last turn. --exhaustive sweeps its "
            f"{count:,} other points"
        )
    if criteria.baseline.recurring:
        yield "the job comes round again, and is swept in its first cycle"
    if (step := criteria.baseline.idle_profile.longest_step) < math.inf:
        yield f"no step of the clock is over {spell(step)}, since a store would close connections"
    if names := list(dict.fromkeys(left_out(criteria.baseline))):
        yield f"no fault lands on what came long after the job: {_listed(names)}"


def _uncalled(target: Target, expects: Iterable[Expect], criteria: Criteria) -> Iterator[Flaw]:
    """A declared effect that no case makes, and that undoes or stands in for no other."""
    runs = [run for case in criteria.cases for run in (case.clean, *case.repeats)]
    calls = (call for run in runs for call in run.each(Call))
    made = {call.route for call in calls if call.outcome == "effect" or call.ordered}
    made |= {criteria.route(name).same_as or name for name in made}
    spare = {n for r in criteria.routes.values() for n in (r.undone_by, r.or_undone_by, r.lookup)}
    spare |= {name for expect in expects for name, count in expect.effects.items() if not count}
    for route in list(criteria.routes.values())[: len(target.routes)]:
        if route.effect and route.name not in made | spare and not route.same_as:
            yield "inconclusive", (
                f"{route.name} is declared, but no clean run made that effect, so no fault would "
                "be tried there. If the job should make it, the log may say why it did not. If "
                f'not, put effects = {{ "{route.name}" = 0 }} under [expect]'
            )  # fmt: skip
    for hook in target.webhooks:
        if not any(hook.name in a.text for run in runs for a in run.each(Action) if a.kind):
            yield "inconclusive", (
                f"the webhook {hook.name} was never sent, for want of an effect on {hook.after}"
            )  # fmt: skip


def _like_an_idle_call(criteria: Criteria) -> Iterator[Flaw]:
    """Each job, the later one too, has it in the midst of its own operations."""
    baseline = criteria.baseline

    def amid(events: Sequence[Event]) -> set[str]:
        own = [op for op in job_operations(events) if op.jobs]
        return {
            call.route
            for call in events
            if isinstance(call, Call) and call.outcome == "effect"
            if is_idle(call, baseline.idle_profile)
            if own and events.index(own[0]) < events.index(call) < events.index(own[-1])
            if any(abs(call.at - op.at) < REAL_DIRECTLY for op in own)
            if not any(op.call == call.number for op in own)
        }

    runs = baseline.clean.events, baseline.repeats[0].events, from_probe(baseline.second)
    for name in sorted(set.intersection(*map(amid, runs))):
        if not criteria.route(name).may_repeat:
            yield "inconclusive", (
                f"the job's {name} cannot be told from one that an idle worker sends. Put the "
                'job\'s id in it or, if a repeat does no harm, give its route delivery = '
                '"at-least-once"'
            )  # fmt: skip


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _LISTED} more" if names[_LISTED:] else ""
    return ", ".join(names[:_LISTED]) + more
