"""Checks on how a failing call is retried."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from crashsweep.analysis.jobs import attribute
from crashsweep.model.baseline import Baseline
from crashsweep.model.durations import spell
from crashsweep.model.exchange import Call
from crashsweep.model.history import Action, Fired, History
from crashsweep.model.result import Finding

# Fewer pauses than this cannot show a trend through jitter.
PAUSES = 3
GROWS, SLACK = 1.5, 0.1


def exhausted(history: History) -> bool:
    return any(action.kind == "exhausted" for action in history.each(Action))


def unbounded_retry(history: History, baseline: Baseline) -> Iterator[Finding]:
    for fault, what in (("always-500", "a failing call"), ("always-kill", "a job that kills it")):
        fired = [event for event in history.each(Fired) if event.fault == fault]
        if not fired:
            continue
        failed = [c.at for calls in _attempts(history, baseline) for c in calls if _failed(c)]
        attempts = failed if fault == "always-500" else [event.at for event in fired]
        if exhausted(history) or max(attempts, default=0) > fired[0].at + history.horizon:
            span = spell(max(attempts) - fired[0].at)
            message = f"the worker still retries {what} after {len(attempts):,} attempts in {span}"
            fix = "count each attempt before it starts, and dead-letter the job at a limit"
            yield Finding("unbounded-retry", message, fix)


def retry_storm(history: History, baseline: Baseline) -> Iterator[Finding]:
    # A worker that has just been replaced cannot know what the last one was told.
    if len({fired.fault for fired in history.each(Fired)}) > 1:
        return
    for calls in _attempts(history, baseline):
        pauses = [(call, again.at - call.at) for call, again in pairwise(calls) if _failed(call)]
        route, gaps = calls[0].route, [gap for _, gap in pauses]
        if early := [(c, gap) for c, gap in pauses if gap + SLACK < (c.retry_after or 0)]:
            asked = spell(early[0][0].retry_after or 0)
            message = f"{route} was retried after {spell(early[0][1])}; Retry-After said {asked}"
            yield Finding("retry-storm", message, "wait at least as long as it says", warning=True)
        elif len(gaps) >= PAUSES and max(gaps[1:]) <= gaps[0] * GROWS + SLACK:
            message = f"{route} was retried {len(gaps):,} times with no growing pause"
            yield Finding("retry-storm", message, "back off exponentially, with jitter", True)


def retried_permanent(history: History, baseline: Baseline) -> Iterator[Finding]:
    if {fired.fault for fired in history.each(Fired)} != {"http-400"}:
        return
    for calls in _attempts(history, baseline):
        if len(refused := [call for call in calls if call.outcome == "refused"]) > 1:
            message = f"{calls[0].route} was refused for good, yet sent {len(refused):,} times"
            fix = "do not retry a 4xx other than 408, 409 and 429; fail the job with its reason"
            yield Finding("retried-permanent", message, fix, warning=True)


def _failed(call: Call) -> bool:
    return call.status in (429, 451) or call.status >= 500 or call.outcome == "failed"


def _attempts(history: History, baseline: Baseline) -> Iterator[Sequence[Call]]:
    """The attempts at each call of each job. The next item of a batch is not a retry."""
    for calls in attribute(history.before_probe(), baseline.background):
        alike: dict[tuple[str, ...], list[Call]] = {}
        for call in calls:
            steady = sorted(baseline.steady.get(call.route, ()))
            values = (call.fields.get(name, call.path) for name in steady)
            alike.setdefault((call.route, *values), []).append(call)
        yield from alike.values()
