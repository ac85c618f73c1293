"""Checks on the worker itself: that it goes on, stops when told, and hands its job back."""

from collections.abc import Iterator

from crashsweep.analysis.jobs import attribute
from crashsweep.model.baseline import Baseline
from crashsweep.model.durations import spell
from crashsweep.model.exchange import Call
from crashsweep.model.history import Action, Event, Fired, History, Idle, Lifecycle, Operation
from crashsweep.model.plan import ENQUEUE
from crashsweep.model.result import Finding

PROBE_LIMIT = 300.0
# How much later than a clean job one that was handed back may run.
HAND_BACK = 2.0


def _marked(history: History, kind: str) -> list[Action]:
    return [action for action in history.each(Action) if action.kind == kind]


def _since(history: History, event: Event) -> tuple[Event, ...]:
    return history.events[next(i for i, e in enumerate(history.events) if e is event) :]


def replaced(history: History) -> bool:
    """Every process that a fault hit has ended."""
    ended = {event.process for event in history.each(Lifecycle) if event.change != "started"}
    return {fired.process for fired in history.each(Fired)} <= ended


def probe_ran(history: History, baseline: Baseline) -> bool:
    """The job enqueued last reached the provider or, if this job never calls it, its last write."""
    after = _since(history, _marked(history, "probe")[0])
    if any(attribute(baseline.clean, baseline.background)):
        *_, own, unowned = attribute(history, baseline.background)
        later = {event.number for event in after if isinstance(event, Call)}
        return bool(own) or any(call.number in later for call in unowned)
    operations = [e for e in after if isinstance(e, Operation) and e.role != ENQUEUE]
    if baseline.last_write is None:
        return any(operation.shape in baseline.closing for operation in operations)
    probe = len(history.jobs) - 1
    return any(op.shape == baseline.last_write and probe in op.jobs for op in operations)


def may_have_stalled(history: History, baseline: Baseline) -> bool:
    """A probe at the horizon says nothing of the minutes after the fault. Do they look healthy?"""
    if not _marked(history, "probe"):
        return True
    history = history.before_probe()
    ended = _marked(history, "ended")[-1]
    after, limit = _since(history, ended), ended.at + PROBE_LIMIT
    heard = any(isinstance(event, Operation | Idle) and event.at <= limit for event in after)
    *owned, unowned = attribute(history, baseline.background)
    late = any(c.at > limit + baseline.duration for calls in (*owned, unowned) for c in calls)
    return late or not heard


def stalled_worker(history: History, baseline: Baseline) -> Iterator[Finding]:
    if _marked(history, "probe") and not replaced(history) and not probe_ran(history, baseline):
        limit = min(PROBE_LIMIT, history.horizon) if history.clock == "real" else PROBE_LIMIT
        yield Finding(
            "stalled-worker",
            f"the worker is alive, but did not run a new job within {spell(limit)}",
            "put a deadline on every call and reconnect after an error, or exit so that the "
            "worker is replaced",
        )


def slow_shutdown(history: History, baseline: Baseline) -> Iterator[Finding]:
    for action in _marked(history, "overdue"):
        fix = "on SIGTERM take no new job, finish or hand back the current one, and exit"
        yield Finding("slow-shutdown", f"the worker was {action.text}", fix)


def worker_exit(history: History, baseline: Baseline) -> Iterator[Finding]:
    told = {action.process for action in _marked(history, "sigterm")}
    for event in history.each(Lifecycle):
        expected = event.process in told or event.role in (ENQUEUE, *baseline.background.exiting)
        if event.change == "exited" and not expected and not event.after_jump:
            message = f"{event.role} exited by itself, with status {event.status}"
            fix = "catch the error and reconnect, or make sure that something restarts it"
            yield Finding("worker-exit", message, fix, warning=True)
            return


def stranded_claim(history: History, baseline: Baseline) -> Iterator[Finding]:
    history = history.before_probe()
    faults = {fired.fault for fired in history.each(Fired)}
    told = {action.process for action in _marked(history, "sigterm")}
    exits = [e for e in history.each(Lifecycle) if e.process in told and e.change != "started"]
    # After a kill, or any other fault, waiting for a timer is the only way back.
    if faults - {"sigterm", "sigterm-group"} or not exits:
        return
    if any(event.change == "killed" for event in exits):
        return
    after = _since(history, exits[-1])
    shapes = {point.shape for point in baseline.points}
    resumed: dict[int, float] = {}
    for event in after:
        if isinstance(event, Operation) and event.shape in shapes and not event.reads:
            for job in event.jobs:
                resumed.setdefault(job, event.at)
    for job, calls in enumerate(attribute(history, baseline.background)):
        if later := [call.at for call in calls if call.at > exits[-1].at]:
            resumed[job] = later[0]
    waited = max(resumed.values(), default=0) - exits[-1].at
    if waited > baseline.duration + HAND_BACK:
        message = f"after a graceful exit, the job came back only {spell(waited)} later"
        fix = "before exiting, finish or hand back every job that is claimed, prefetched ones too"
        yield Finding("stranded-claim", message, fix, warning=True)
