"""How far the jobs of a running trial have come, which decides how long to keep watching."""

from collections import Counter
from collections.abc import Sequence

from crashsweep.model.baseline import Baseline, Trace
from crashsweep.model.exchange import Call
from crashsweep.model.history import Event, JobStatus, Operation


def job_status(
    events: Sequence[Event], traces: tuple[Trace, ...], baseline: Baseline, *, escalated: bool
) -> JobStatus:
    wanted = Counter(call.route for call in baseline.clean.effects())
    made = Counter(e.route for e in events if isinstance(e, Call) and e.outcome == "effect")
    written = _writes_since_last_call(events)
    if traces in baseline.rests:
        written |= _writes_since_last_call(_once_made(events, wanted))
    # Jobs that overlap may close before or after the last call of all, and not as in the clean run.
    jobs = set(range(len(baseline.clean.jobs)))
    written += _closed_sooner(events, jobs) - _closed_sooner(baseline.clean.events, jobs)
    closed = Counter(baseline.closing) <= written
    last = baseline.last_write
    same = traces in baseline.rests and (not last or written[last] >= baseline.closing.count(last))
    places = _places(traces) in map(_places, baseline.rests)
    # What a finished job leaves may be tidied away by a count that no clean run has reached.
    vanished = not traces and traceable(baseline)
    acted = made >= wanted and not (len(jobs) > 1 and _one_is_open(events, baseline))
    # Neither the operations nor the store can tell alone: a masked key may look the same for a
    # running job as for a finished one.
    if acted and ((closed and (places or vanished)) or (same and last)):
        return "done"
    if vanished:
        return "gone"
    finished = acted and (closed or same)
    given_up = closed and bool(baseline.closing) and places and _refused(events)
    return "resting" if finished or given_up or escalated else "waiting"


def _refused(events: Sequence[Event]) -> bool:
    return any(isinstance(event, Call) and event.outcome == "refused" for event in events)


def traceable(baseline: Baseline) -> bool:
    """A job whose payload is compressed or encrypted shows no id, even while it is queued."""
    enqueued = baseline.clean.observed("enqueued")
    return bool(enqueued and all(enqueued.places))


def _places(traces: tuple[Trace, ...]) -> list[tuple[str, str]]:
    return [(store, place) for store, place, _ in traces]


def _once_made(events: Sequence[Event], wanted: Counter[str]) -> list[Operation]:
    """An attempt that was held up may make its call after another has finished the job."""
    missing = wanted.copy()
    for at, event in enumerate(events):
        if isinstance(event, Call) and event.outcome == "effect":
            missing -= Counter([event.route])
        if not missing:
            return [e for e in events[at:] if isinstance(e, Operation) and e.call is None]
    return []


def _writes_since_last_call(events: Sequence[Event]) -> Counter[str]:
    shapes: Counter[str] = Counter()
    for event in reversed(events):
        if isinstance(event, Operation):
            if event.call is not None:
                break
            if event.reply != "error":
                shapes[event.shape] += 1
    return shapes


def _closed_sooner(events: Sequence[Event], jobs: set[int]) -> Counter[str]:
    """The writes between a job's own last call and the last of all."""
    shapes: Counter[str] = Counter()
    others = jobs
    for op in (event for event in reversed(events) if isinstance(event, Operation)):
        if op.call is not None:
            others = others - (jobs.intersection(op.jobs) or jobs)
        elif others != jobs and op.jobs and others.issuperset(op.jobs) and op.reply != "error":
            shapes[op.shape] += 1
        if not others:
            break
    return shapes


def _one_is_open(events: Sequence[Event], baseline: Baseline) -> bool:
    """One job's closing writes, however often they come, are not another's."""
    owed: dict[int, Counter[str]] = {}
    for op in baseline.clean.each(Operation):
        for job in op.jobs:
            if op.call is not None:
                owed[job] = Counter()
            elif job in owed and op.shape in baseline.closing and op.reply != "error":
                owed[job][op.shape] += 1
    called: set[int] = set()
    for op in (event for event in events if isinstance(event, Operation)):
        if op.call is not None:
            called.update(op.jobs or owed)
        elif op.reply != "error":
            for job in called.intersection(op.jobs or owed, owed):
                owed[job][op.shape] -= 1
    return any(+shapes for shapes in owed.values())
