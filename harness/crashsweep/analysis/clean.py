"""Whether the clean run is fit to be a baseline, and what a pass against it rests on."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal

from crashsweep.analysis.duplicates import times
from crashsweep.analysis.jobs import call_shape
from crashsweep.analysis.judge import violations
from crashsweep.analysis.liveness import probe_ran
from crashsweep.analysis.outcome import Outcome, Standard, outcomes, spell_rows
from crashsweep.analysis.standing import traceable
from crashsweep.model.baseline import Recording
from crashsweep.model.durations import spell
from crashsweep.model.exchange import Call
from crashsweep.model.history import History, Operation
from crashsweep.model.plan import ENQUEUE
from crashsweep.model.target import Expect, Rows, Target, fill

MAX_POINTS = 2000
Flaw = tuple[Literal["fail", "inconclusive"], str]

_WRITTEN = re.compile(
    r"(?i)\b(?:INSERT\s+INTO|MERGE\s+INTO|DELETE\s+FROM|(?<!FOR )(?<!DO )(?<!KEY )UPDATE)"
    r"\s+(?:ONLY\s+)?([\w.\"]+)"
)


def flaws(
    target: Target, expect: Expect, standard: Standard, first: Recording, second: Recording
) -> Iterator[Flaw]:
    """The first one is the cause: later ones may only follow from it."""
    baseline = standard.baseline
    if not any(point.role != ENQUEUE for point in baseline.points):
        yield "inconclusive", (
            f"the worker did nothing with the job in {spell(baseline.clean.horizon)}. Check that "
            "`enqueue` and `worker` use the same queue"
        )  # fmt: skip
    yield from _unmet(expect, standard)
    for finding in violations(baseline.clean):
        yield "fail", f"with no fault at all, {finding.message}"
    for service in target.services:
        if service.name not in first.services | baseline.background.services:
            yield "inconclusive", (
                f"nothing was sent to {service.name}. Take it out of `services`, or give the "
                "worker its address through [env]"
            )  # fmt: skip
    before = outcomes(baseline.clean, baseline.background, "enqueued")
    if not any(
        clean.effects or clean.refused or clean.escalated or clean.state != start.state
        for clean, start in zip(standard.clean, before, strict=True)
    ):
        yield "inconclusive", (
            "the job has nothing to observe: it made no effect at PROVIDER_URL and changed no "
            "[state]. If it should have, the worker's log may show why"
        )  # fmt: skip
    yield from _differences(standard, second.history)
    yield from _second_job(standard, second.history)
    if len(baseline.points) > MAX_POINTS:
        count = len(baseline.points)
        yield "inconclusive", f"the job has {count:,} points; the limit is {MAX_POINTS:,}"


def _unmet(expect: Expect, standard: Standard) -> Iterator[Flaw]:
    *jobs, unowned = standard.clean
    for route, wanted in expect.effects.items():
        for clean in jobs:
            if (made := clean.counts[route] + unowned.counts[route] / len(jobs)) != wanted:
                yield "fail", f"the clean run has {made:g} x {route}, but `expect` says {wanted}"
    for name, rows in expect.state.items():
        for clean in jobs:
            said = spell_rows(_filled(rows, clean.job.names), clean.job, clean.calls)
            if (found := clean.state[name]) != said:
                yield "fail", f"the clean run leaves state.{name} {found}, but `expect` says {said}"


def _filled(rows: Rows, names: Mapping[str, str]) -> Rows:
    return [[fill(v, names) if isinstance(v, str) else v for v in row] for row in rows]


def _differences(standard: Standard, again: History) -> Iterator[Flaw]:
    start = "the clean run does not repeat:"
    repeat = outcomes(again, standard.baseline.background)
    for one, other in zip(standard.clean, repeat, strict=True):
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


def _second_job(standard: Standard, again: History) -> Iterator[Flaw]:
    baseline = standard.baseline
    earlier = len(list(again.before_probe().each(Call)))
    later = list(again.each(Call))[earlier:]
    calls = [call for call in later if call_shape(call) not in baseline.background.calls]
    used = {call.key for call in again.effects() if call.key}
    for route in standard.clean[0].counts | standard.clean[-1].counts:
        attempts = [call for call in calls if call.route == route]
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


def notes(target: Target, standard: Standard) -> Iterator[str]:
    clean = standard.baseline.clean
    if not target.state:
        tables = dict.fromkeys(
            table.replace('"', "")
            for op in clean.each(Operation)
            if op.service == "postgres" and op.role != ENQUEUE
            for table in _WRITTEN.findall(op.text)
        )
        yield "state not checked" + (f"; the job wrote {', '.join(tables)}" if tables else "")
    for route, call in {call.route: call for call in clean.effects() if call.assumed}.items():
        if standard.route(route).idempotency == "natural":
            yield f"{route} is not declared, so it is assumed to be naturally idempotent"
        elif call.key:
            yield f"{route} is not declared, so it is assumed to honour Idempotency-Key"
    if standard.clean[-1].effects:
        yield "some effects do not say which job made them, so those are counted together"
    if not traceable(standard.baseline):
        yield "the job's id is not visible in the stores, so a lost job looks like a waiting one"
    yield from _repeats(standard.clean[0], standard)


def _repeats(clean: Outcome, standard: Standard) -> Iterator[str]:
    for (route, _), calls in standard.identities(clean, clean).items():
        if len(calls) > 1 and all(call.fields == calls[0].fields for call in calls):
            yield f"the clean run itself sends the same {route} {times(len(calls))}"
