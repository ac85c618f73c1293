"""How far the jobs of a running trial have come, which decides how long to keep watching."""

from collections import Counter
from collections.abc import Sequence

from crashsweep.model.baseline import Baseline, Trace
from crashsweep.model.exchange import Call
from crashsweep.model.history import Event, Fired, JobStatus, Operation


def job_status(
    events: Sequence[Event], traces: tuple[Trace, ...], baseline: Baseline, *, escalated: bool
) -> JobStatus:
    wanted = Counter(call.route for call in baseline.clean.effects())
    made = Counter(e.route for e in events if isinstance(e, Call) and e.outcome == "effect")
    written = _writes_since_last_call(events)
    if traces in baseline.rests:
        written |= _writes_since_last_call(_without_last_caller(events))
    closed = Counter(baseline.closing) <= written
    last = baseline.last_write
    same = traces in baseline.rests and (not last or written[last] >= baseline.closing.count(last))
    places = _places(traces) in map(_places, baseline.rests)
    # Neither the operations nor the store can tell alone: a masked key may look the same for a
    # running job as for a finished one.
    if made >= wanted and ((closed and places) or (same and last)):
        return "done"
    if not traces and traceable(baseline):
        return "gone"
    finished = made >= wanted and (closed or same)
    given_up = closed and bool(baseline.closing) and places and _refused(events)
    return "resting" if finished or given_up or escalated else "waiting"


def _refused(events: Sequence[Event]) -> bool:
    return any(isinstance(event, Call) and event.outcome == "refused" for event in events)


def memory(events: Sequence[Event], live: Sequence[str]) -> list[list[tuple[str, ...]]]:
    """What each living process has seen of the job, and may be acting on without any store."""
    seen: dict[str, dict[tuple[str, ...], None]] = {process: {} for process in live}
    for event in events:
        if isinstance(event, Operation) and event.process in seen and (event.jobs or event.call):
            seen[event.process][event.shape, event.reply] = None
        elif isinstance(event, Fired) and event.process in seen:
            seen[event.process][event.fault, event.when, event.point] = None
    return sorted(list(each) for each in seen.values() if each)


def traceable(baseline: Baseline) -> bool:
    """A job whose payload is compressed or encrypted shows no id, even while it is queued."""
    enqueued = baseline.clean.observed("enqueued")
    return bool(enqueued and all(enqueued.places))


def _places(traces: tuple[Trace, ...]) -> list[tuple[str, str]]:
    return [(store, place) for store, place, _ in traces]


def _without_last_caller(events: Sequence[Event]) -> list[Operation]:
    """A worker that was held up may make its call after another has finished the job."""
    operations = [event for event in events if isinstance(event, Operation)]
    last = next((op.process for op in reversed(operations) if op.call is not None), None)
    return [op for op in operations if op.process != last]


def _writes_since_last_call(events: Sequence[Event]) -> Counter[str]:
    shapes: Counter[str] = Counter()
    for event in reversed(events):
        if isinstance(event, Operation):
            if event.call is not None:
                break
            if event.reply != "error":
                shapes[event.shape] += 1
    return shapes
