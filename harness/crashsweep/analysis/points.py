"""From clean runs to the points of a job, and to the baseline that trials are held to."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from crashsweep.analysis.jobs import anonymous, attribute
from crashsweep.analysis.traffic import MARK
from crashsweep.model.baseline import Background, Baseline, Recording
from crashsweep.model.history import Event, Fired, History, Lifecycle, Operation
from crashsweep.model.plan import ENQUEUE, WORKER, Point

# Tidying that follows the job's last operation this closely is still part of it.
AFTERMATH = 1.0


def job_operations(events: Iterable[Event]) -> list[Operation]:
    """The operations up to the job's end. Housekeeping long after it is not part of it."""
    operations = [e for e in events if isinstance(e, Operation) and e.role != ENQUEUE]
    seen: set[tuple[str, str, tuple[int, ...]]] = set()
    marked = [operation for operation in operations if operation.jobs or operation.call]
    end = None
    for operation in marked or operations:
        identity = (operation.shape, operation.reply, operation.jobs)
        recent = end is not None and operation.at <= end + 60
        new = identity not in seen and (recent or not operation.reads)
        if operation.call or new or end is None:
            end = operation.at
        seen.add(identity)
    return [op for op in operations if end is not None and op.at <= end + AFTERMATH]


def points_of(operations: Iterable[Operation]) -> list[Point]:
    """Unnamed repeats are told apart by occurrence."""
    answered: Counter[tuple[str, str]] = Counter()
    points = []
    for op in operations:
        answered[op.shape, op.reply] += 1
        nth = answered[op.shape, op.reply]
        points.append(
            Point(
                op.name, op.role, op.service, op.text, op.shape, op.reply, nth, op.nth_sent,
                op.reads, op.pending, op.follows,
            )
        )  # fmt: skip
    return points


def named(points: Iterable[Point]) -> tuple[Point, ...]:
    seen: Counter[tuple[str, str]] = Counter()
    result = []
    for point in points:
        seen[point.role, point.name] += 1
        repeat = seen[point.role, point.name]
        result.append(replace(point, name=f"{point.name} #{repeat}") if repeat > 1 else point)
    return tuple(result)


def recovery_points(history: History) -> tuple[Point, ...]:
    """The points that come after the last fault of a trial."""
    events = history.before_probe().events
    last = max((i for i, event in enumerate(events) if isinstance(event, Fired)), default=-1)
    return named(points_of(job_operations(events[last + 1 :])))


def _recorded(history: History, background: Background) -> list[Point]:
    operations = [op for op in history.each(Operation) if op.role == ENQUEUE]
    # Only the first job's enqueuer is swept.
    starts = [i for i, e in enumerate(history.events) if isinstance(e, Lifecycle)]
    first = history.events[: starts[1]] if len(starts) > 1 else history.events
    count = sum(isinstance(event, Operation) for event in first)
    produced = zip(points_of(operations[:count]), operations, strict=False)
    writes = [point for point, operation in produced if _may_leave_half(operation, background)]
    return writes + points_of(job_operations(history.events))


def _may_leave_half(operation: Operation, background: Background) -> bool:
    """A library's preamble cannot: what it rolls back, or what an idle worker sends too."""
    habit = WORKER + operation.shape.removeprefix(ENQUEUE) in background.requests
    rolled_back = operation.text.startswith("ROLLBACK")
    preamble = rolled_back or (not operation.jobs and (operation.pending or habit))
    return not (operation.reads or operation.reply == "error" or preamble)


def common_points(first: History, second: History, background: Background) -> tuple[Point, ...]:
    """What is in only one of two clean runs is noise."""

    def identity(point: Point) -> tuple[str, str, int]:
        return point.shape, point.reply, point.nth_answered

    ours, theirs = _recorded(first, background), _recorded(second, background)
    position = {identity(point): index for index, point in enumerate(theirs)}
    points = []
    for index, point in enumerate(ours):
        if (at := position.get(identity(point))) is None:
            continue
        twin = theirs[at]
        adjacent = index > 0 and position.get(identity(ours[index - 1])) == at - 1
        sent = None if None in (point.nth_sent, twin.nth_sent) else point.nth_sent
        if sent is not None and twin.nth_sent is not None:
            sent = min(sent, twin.nth_sent)
        follows = adjacent and point.follows and twin.follows
        points.append(replace(point, nth_sent=sent, follows=follows))
    return named(points)


def _steady_fields(runs: Sequence[History], background: Background) -> dict[str, frozenset[str]]:
    values: list[dict[tuple[str, str], Counter[str]]] = [{} for _ in runs]
    for run, seen in zip(runs, values, strict=True):
        for job, calls in zip(run.jobs, attribute(run, background), strict=False):
            for call in calls:
                for name, value in {**call.fields, "": call.path}.items():
                    seen.setdefault((call.route, name), Counter())[anonymous(value, job)] += 1
    steady: dict[str, set[str]] = {}
    for (route, name), counts in values[0].items():
        if all(other.get((route, name)) == counts for other in values[1:]):
            steady.setdefault(route, set()).add(name)
    return {route: frozenset(names) for route, names in steady.items()}


def build_baseline(background: Background, first: Recording, second: Recording) -> Baseline:
    clean, again = first.history.before_probe(), second.history.before_probe()
    points = common_points(clean, again, background)
    operations = job_operations(clean.events)
    work = [point for point in points if point.role != ENQUEUE]
    calls = [i for i, point in enumerate(work) if point.service in ("provider", "mail")]
    closing = [point for point in work[calls[-1] + 1 if calls else 0 :] if point.durable]
    started = next(e.at for e in clean.each(Lifecycle) if e.role != ENQUEUE)
    return Baseline(
        case=clean.case,
        background=background,
        clean=clean,
        points=points,
        steady=_steady_fields([clean, again], background),
        closing=frozenset(point.shape for point in closing),
        last_write=next((p.shape for p in reversed(closing) if p.shape.endswith(MARK)), None),
        rests=frozenset(rest for run in (first, second) for rest in _rests(run)),
        latency=operations[0].at - started if operations else 0,
        duration=operations[-1].at - started if operations else 0,
        pause=max(first.pause, second.pause),
        busiest=max(background.busiest, first.busiest, second.busiest),
    )


def _rests(recording: Recording) -> list[tuple[tuple[str, str], ...]]:
    events = recording.history.before_probe().events
    operations = job_operations(events)
    end = max(i for i, e in enumerate(events) if e is operations[-1]) if operations else 0
    return [traces for count, traces in recording.traces if end < count <= len(events)]
