"""From clean runs to the baseline that trials are held to."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile

from crashsweep.analysis.baseline.digests import random_columns, substance
from crashsweep.analysis.baseline.jobs import alike_in, call_shape
from crashsweep.analysis.baseline.masks import varying
from crashsweep.analysis.baseline.points import (
    acts_in,
    common_points,
    from_probe,
    job_operations,
    named,
)
from crashsweep.analysis.baseline.tables import tables
from crashsweep.analysis.baseline.writers import Contents, claiming, writers
from crashsweep.model.baseline import Baseline, IdleProfile, Recording, Trace
from crashsweep.model.exchange import CALLS, Call
from crashsweep.model.history import History, Lifecycle, Operation, Record
from crashsweep.model.plan import ENQUEUE, Point
from crashsweep.model.thresholds import AFTERMATH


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
    in_both = {(write.shape, write.reply) for write in second.idle_writes}
    idle_writes = [write for write in first.idle_writes if (write.shape, write.reply) in in_both]
    recurring = _recurring(first)
    baseline = Baseline(
        case=clean.case,
        idle_profile=idle_profile,
        clean=clean,
        repeats=(again,),
        points=(*points, *map(_idle, named(idle_writes))),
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
        next_cycle=first.next_cycle,
        mute_writes=first.mute_writes & second.mute_writes,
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
    return replace(point, name=f"{point.name} (idle)", idle=True)


def _random(first: Recording, second: Recording) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for ours, theirs in zip(_ends(first), _ends(second), strict=False):
        one, other = tables(first.history, ours), tables(second.history, theirs)
        for name, columns in random_columns(one, other).items():
            found.setdefault(name, set()).update(columns)
    return found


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
    acts = acts_in(later)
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
