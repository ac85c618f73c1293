"""From clean runs to the points of a job, and to the baseline that trials are held to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile

from crashsweep.analysis.baseline.digests import random_columns, substance
from crashsweep.analysis.baseline.jobs import alike_in, call_shape
from crashsweep.analysis.baseline.loops import with_inner_turns
from crashsweep.analysis.baseline.masks import varying
from crashsweep.analysis.baseline.tables import tables
from crashsweep.analysis.baseline.writers import Contents, claiming, writers
from crashsweep.model.baseline import Baseline, IdleProfile, Recording, Trace
from crashsweep.model.exchange import CALLS, Call
from crashsweep.model.history import Action, Event, Fired, History, Lifecycle, Operation, Record
from crashsweep.model.plan import ENQUEUE, Point
from crashsweep.model.thresholds import AFTERMATH, RECENT, RENEWALS


def job_operations(events: Sequence[Event]) -> list[Operation]:
    """The operations up to the job's end. Housekeeping long after it is not part of it."""
    operations = [e for e in events if isinstance(e, Operation) and e.role != ENQUEUE]
    times: defaultdict[tuple[str, str, tuple[int, ...]], list[float]] = defaultdict(list)
    for op in operations:
        times[op.shape, op.reply, op.jobs].append(op.at)
    any_marked = any(op.jobs or op.call for op in operations)
    half = (events[0].at + max(event.at for event in events)) / 2 if events else 0
    acts, end = _acts(events), None
    for op in operations:
        marked = bool(op.jobs or op.call) or not any_marked
        if end is None:
            end = op.at if marked else None
            continue
        every, recent = times[op.shape, op.reply, op.jobs], op.at <= end + RECENT
        # A write that comes round for as long as the run lasts is a renewal, or a habit.
        recurs = len(every) > 2 and every[-1] > max(half, end + RECENT)
        if recurs and not recent and op.call not in acts:
            # A job that comes round again, as the poll of a feed does, has had its first cycle.
            continue
        endless = len(every) >= RENEWALS or recurs
        counts = op.at == every[0] or not (op.reads or endless)
        own_write = not op.reads and op.nth_sent is not None and not endless
        if op.call or (counts and (recent or not op.reads) if marked else own_write and recent):
            end = op.at
    return [op for op in operations if end is not None and op.at <= end + AFTERMATH]


def _acts(events: Sequence[Event]) -> set[int]:
    return {event.number for event in events if isinstance(event, Call) and event.outcome != "read"}


def claim_of(operations: Iterable[Operation], role: str) -> str | None:
    """The request by which that role looks for a job, if an idle process sends it too."""
    claims = (op for op in operations if op.role == role and op.jobs and op.nth_sent is None)
    return next((op.shape for op in claims if op.kind == "call"), None)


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
                op.reads, op.pending, op.follows, op.locks, op.kind, op.names_job,
                source=op.source, chatter=op.chatter, calls_back=op.calls_back,
                formerly=op.formerly,
            )
        )  # fmt: skip
    return points


def named(points: Sequence[Point]) -> tuple[Point, ...]:
    """Repeats are numbered. No point takes a name that another had in an earlier release."""
    old = _numbered([(point.role, point.formerly or point.name) for point in points])
    new = _numbered([(point.role, point.name) for point in points])
    new = [then if now in old else now for now, then in zip(new, old, strict=True)]
    return tuple(
        replace(point, name=now, formerly=None if now == then else then)
        for point, (_, now), (_, then) in zip(points, new, old, strict=True)
    )


def _numbered(names: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    seen: Counter[tuple[str, str]] = Counter()
    result = []
    for role, name in names:
        seen[role, name] += 1
        result.append((role, f"{name} #{seen[role, name]}" if seen[role, name] > 1 else name))
    return result


def recovery_points(history: History) -> tuple[Point, ...]:
    """The points that come after the last fault of a trial."""
    events = history.before_probe().events
    last = max((i for i, event in enumerate(events) if isinstance(event, Fired)), default=-1)
    return named(points_of(job_operations(events[last + 1 :])))


def _recorded(history: History) -> list[tuple[Point, Point]]:
    """Each point as its shape finds it, and as what it asks does."""
    operations = [op for op in history.each(Operation) if op.role == ENQUEUE]
    # Only the first job's enqueuer is swept.
    starts = [i for i, e in enumerate(history.events) if isinstance(e, Lifecycle)]
    first = history.events[: starts[1]] if len(starts) > 1 else history.events
    count = sum(isinstance(event, Operation) for event in first)
    operations = operations[:count] + job_operations(history.events)
    found, sent, answered = [], Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for point, op in zip(points_of(operations), operations, strict=True):
        sent[op.role, op.asked] += op.nth_sent is not None
        answered[op.role, op.asked] += 1
        nth_sent, nth = op.nth_sent and sent[op.role, op.asked], answered[op.role, op.asked]
        if op.role != ENQUEUE or _may_leave_half(op):
            found.append(
                (point, replace(point, asked=op.asked, nth_sent=nth_sent, nth_answered=nth))
            )
    return found


def _may_leave_half(operation: Operation) -> bool:
    """A library's preamble cannot: what it rolls back, or what an idle worker sends too."""
    anonymous = not operation.jobs and (operation.pending or operation.routine)
    preamble = operation.closes == "ROLLBACK" or anonymous
    return not (operation.reads or operation.reply == "error" or preamble)


def common_points(first: History, second: History) -> tuple[Point, ...]:
    """Those of both runs. Of what only one has, a read is noise."""

    def identity(point: Point) -> tuple[str, str, int]:
        return (
            (point.role, point.asked, point.nth_answered)
            if point.asked
            else (point.shape, point.reply, point.nth_answered)
        )

    ours, theirs = _recorded(first), _recorded(second)
    position = {identity(point): index for index, (point, _) in enumerate(theirs)}
    twins = {i: position[identity(p)] for i, (p, _) in enumerate(ours) if identity(p) in position}
    taken = set(twins.values())
    loose = {identity(p): at for at, (_, p) in enumerate(theirs) if at not in taken and p.asked}
    # Each with the place in the second run that it follows.
    points: list[tuple[int, Point]] = []
    for index, (point, by_name) in enumerate(ours):
        if index in twins:
            twin = theirs[at := twins[index]][0]
        elif identity(by_name) in loose:
            point, twin = by_name, theirs[at := loose[identity(by_name)]][1]
            taken.add(at)
        else:
            after = points[-1][0] if points else -1
            points.append((after, replace(point, sometimes=True, follows=False)))
            continue
        adjacent = bool(points) and points[-1][0] == at - 1 and not points[-1][1].sometimes
        sent = point.nth_sent and twin.nth_sent and min(point.nth_sent, twin.nth_sent)
        name = point.name if point.name == twin.name else point.formerly or point.name
        follows = adjacent and point.follows and twin.follows
        points.append((at, replace(point, name=name, nth_sent=sent, follows=follows)))
    for at in (at for at in range(len(theirs)) if at not in taken):
        before = max((i + 1 for i, (place, _) in enumerate(points) if place == at - 1), default=0)
        points.insert(before, (at, replace(theirs[at][0], sometimes=True, follows=False)))
    # So is one more turn of something that comes again and again, such as a renewal.
    usual = Counter((point.shape, point.reply) for _, point in points if point.steady)
    kept = [
        point
        for _, point in points
        if not (
            point.sometimes and (point.reads or point.chatter or usual[point.shape, point.reply])
        )
    ]
    return named(with_inner_turns(kept))


def missing_from(history: History, baseline: Baseline) -> list[Point]:
    """The points of the job that this run has not reached."""
    reached = {(p.shape, p.reply, p.nth_answered) for p in points_of(history.each(Operation))}
    wanted = (point for point in baseline.points if point.steady and not point.idle)
    return [p for p in wanted if (p.shape, p.reply, p.nth_answered) not in reached]


def left_out(baseline: Baseline) -> Iterator[str]:
    """The names of the clean run's writes and calls that are not points."""
    points = {(point.shape, point.reply) for point in baseline.points}
    for op in baseline.clean.each(Operation):
        if op.role != ENQUEUE and not op.reads and (op.shape, op.reply) not in points:
            yield op.name


def corrected(idle_profile: IdleProfile, first: Recording, second: Recording) -> IdleProfile:
    """What two clean runs show, where the look of a word misled: ids that are not, and are."""
    runs = first.history, second.history
    of_two_jobs = {id_ for job in runs[1].jobs[1:] for id_ in job.ids} | second.echoed
    constant = set(runs[0].jobs[0].ids) & set(runs[1].jobs[0].ids) & of_two_jobs
    ours, theirs = ({op.shape for op in run.before_probe().each(Operation)} for run in runs)
    return replace(
        idle_profile,
        tokens=idle_profile.tokens | constant,
        varying=idle_profile.varying | varying(ours, theirs),
        telling=_telling(idle_profile, [run.before_probe() for run in runs]),
    )


def _telling(profile: IdleProfile, runs: Sequence[History]) -> dict[str, Record]:
    """The fields in which a call of the job differs from an idle one that is otherwise like it."""
    steady, during = profile.call_fields, []
    for run in runs:
        own = [op.at for op in job_operations(run.events)] or [0]
        claim = next((op for op in run.each(Operation) if op.jobs and op.role != ENQUEUE), None)
        later = dropwhile(lambda event: event is not claim, run.events)  # noqa: B023
        inside = [e for e in later if isinstance(e, Call) and e.at <= own[-1] + AFTERMATH]
        steady = alike_in((call for call in run.each(Call) if call not in inside), steady)
        during.append([call for call in inside if call_shape(call) in profile.calls])
    differing = [
        {
            (call_shape(c), *item)
            for c in calls
            for item in steady[call_shape(c)].items() - c.fields.items()
        }
        for calls in during
    ]
    telling: defaultdict[str, Record] = defaultdict(dict)
    for shape, name, value in sorted(set.intersection(*differing)):
        telling[shape][name] = value
    return dict(telling)


def build_baseline(
    idle_profile: IdleProfile, first: Recording, second: Recording, varies: tuple[str, ...] = ()
) -> Baseline:
    clean, again = first.history.before_probe(), second.history.before_probe()
    points = common_points(clean, again)
    operations = job_operations(clean.events)
    work = [point for point in points if point.role != ENQUEUE and point.steady]
    calls = [i for i, point in enumerate(work) if point.service in CALLS]
    closing = [point for point in work[calls[-1] + 1 if calls else 0 :] if point.durable]
    started = next((e.at for e in clean.each(Lifecycle) if e.role != ENQUEUE), 0)
    in_both = {(chore.shape, chore.reply) for chore in second.chores}
    chores = [chore for chore in first.chores if (chore.shape, chore.reply) in in_both]
    recurring = _recurring(first)
    baseline = Baseline(
        case=clean.case,
        idle_profile=idle_profile,
        clean=clean,
        repeats=(again,),
        points=(*points, *map(_idle, named(chores))),
        second=second.history,
        written=writers(idle_profile, (first, second), {shape for shape, _ in recurring}),
        claiming=claiming(first),
        closing=tuple(point.shape for point in closing),
        last_write=next((p.shape for p in reversed(closing) if p.names_job), None),
        rests=frozenset(rest for run in (first, second) for rest in _rests(run)),
        latency=operations[0].at - started if operations else 0,
        duration=operations[-1].at - started if operations else 0,
        pick_up=_pick_up(second.history),
        pause=max(first.pause, second.pause),
        busiest=max(idle_profile.busiest, first.busiest, second.busiest),
        random=_random(first, second),
        recurring=recurring,
        varies=varies,
    )
    runs = ((run.history.before_probe(), _ends(run)) for run in (first, second))
    ends = (
        substance(history, end, baseline, flags=flags)
        for history, each in runs
        for end in each
        for flags in (False, True)
    )
    return replace(baseline, ends=frozenset(ends))


def _idle(point: Point) -> Point:
    formerly = point.formerly and f"{point.formerly} (idle)"
    return replace(point, name=f"{point.name} (idle)", formerly=formerly, idle=True)


def _random(first: Recording, second: Recording) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for ours, theirs in zip(_ends(first), _ends(second), strict=False):
        one, other = tables(first.history, ours), tables(second.history, theirs)
        for name, columns in random_columns(one, other).items():
            found.setdefault(name, set()).update(columns)
    return found


def from_probe(history: History) -> list[Event]:
    return list(dropwhile(lambda e: not (type(e) is Action and e.kind == "probe"), history.events))


def _pick_up(history: History) -> float:
    later = from_probe(history)
    probe = len(history.jobs) - 1
    work = (e for e in later if isinstance(e, Operation) and e.role != ENQUEUE and not e.submits)
    return next((op.at - later[0].at for op in work if probe in op.jobs or op.call), 0)


def _once_over(recording: Recording) -> range:
    """The numbers of events that the run has had at any time after its first job's end."""
    events = recording.history.before_probe().events
    operations = job_operations(events)
    end = max(i for i, e in enumerate(events) if e is operations[-1]) if operations else 0
    return range(end + 1, len(events) + 1)


def _recurring(recording: Recording) -> frozenset[tuple[str, str]]:
    later = recording.history.before_probe().events[_once_over(recording).start :]
    acts = _acts(later)
    again = (op for op in later if isinstance(op, Operation) and op.call not in acts)
    counts = Counter((op.shape, op.reply) for op in again)
    return frozenset(kind for kind, count in counts.items() if count > 2)


def _rests(recording: Recording) -> list[tuple[Trace, ...]]:
    over = _once_over(recording)
    return [traces for count, traces in recording.traces if count in over]


def _ends(recording: Recording) -> list[Contents]:
    over = _once_over(recording)
    seen = [contents for count, contents in recording.contents if count in over]
    return [recording.history.contents("final"), *seen]
