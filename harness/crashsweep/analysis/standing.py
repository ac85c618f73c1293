"""How far the jobs of a running trial have come, which decides how long to keep watching."""

from collections import Counter
from collections.abc import Container, Sequence
from typing import Literal

from crashsweep.model.baseline import Baseline, Trace
from crashsweep.model.exchange import Call
from crashsweep.model.history import Event, Fired, Operation

# done: ended as in the clean run. gone: no store has a trace of it. resting: there is good reason
# to think it over. waiting: it may be waiting for a recovery of any kind.
Standing = Literal["done", "gone", "resting", "waiting"]


def standing(
    events: Sequence[Event], traces: tuple[Trace, ...], baseline: Baseline, *, escalated: bool
) -> Standing:
    wanted = Counter(call.route for call in baseline.clean.effects())
    made = Counter(e.route for e in events if isinstance(e, Call) and e.outcome == "effect")
    written = _writes_since_last_call(events)
    closed = baseline.closing <= written
    same = traces in baseline.rests
    places = _places(traces) in map(_places, baseline.rests)
    # Neither the operations nor the store can tell alone: a masked key may look the same for a
    # running job as for a finished one.
    if made >= wanted and ((closed and places) or (same and baseline.last_write in written)):
        return "done"
    if not traces and traceable(baseline):
        return "gone"
    finished = made >= wanted and (closed or same)
    given_up = closed and bool(baseline.closing) and places
    return "resting" if finished or given_up or escalated else "waiting"


def put_down(events: Sequence[Event], live: Container[str]) -> bool:
    """Since the last fault, a process that still lives has written to the job: it is no orphan."""
    for event in reversed(events):
        if isinstance(event, Fired):
            break
        if isinstance(event, Operation) and event.jobs and not event.reads and event.call is None:
            return event.process in live and event.reply != "error"
    return False


def traceable(baseline: Baseline) -> bool:
    """A job whose payload is compressed or encrypted shows no id, even while it is queued."""
    enqueued = baseline.clean.observed("enqueued")
    return bool(enqueued and all(enqueued.places))


def _places(traces: tuple[Trace, ...]) -> list[str]:
    return [place for place, _ in traces]


def _writes_since_last_call(events: Sequence[Event]) -> set[str]:
    shapes = set()
    for event in reversed(events):
        if isinstance(event, Operation):
            if event.call is not None:
                break
            if event.reply != "error":
                shapes.add(event.shape)
    return shapes
