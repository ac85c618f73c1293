"""Whose each column is, by who writes it in the clean runs: the job's, or the queue's own.

The queue's are those that its claim or an idle worker writes. Many queues go on to mark the job as
theirs with further writes. Those are theirs too, but for an amount that moves by more than a count.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from crashsweep.analysis.baseline.likeness import names_in
from crashsweep.analysis.baseline.names import names_of
from crashsweep.analysis.baseline.tables import plain
from crashsweep.analysis.baseline.values import moment_of, total
from crashsweep.model.baseline import ROWS, Change, IdleProfile, Recording, Written
from crashsweep.model.history import Place, Record

Contents = Mapping[str, Place]


def differences(
    old: Contents, new: Contents, near: tuple[float, float] = (0, 0)
) -> Iterator[tuple[str, dict[str, float | None]]]:
    """Each place's changed columns, as for `Change`. A time that is `near` is no amount."""
    for name in sorted(old.keys() | new.keys()):
        if (then := old.get(name)) == (now := new.get(name)):
            continue
        known = now or then
        assert known
        if known["fleeting"] and not now:
            continue
        before, after = (each["rows"] if each else known["before"] or [] for each in (then, now))
        columns = {
            column: _step(before, after, column, near)
            for column in names_in([*before, *after])
            if column not in known["serial"] and _values(before, column) != _values(after, column)
        }
        added = len(after) - len(before)
        yield name, columns | ({ROWS: 1 if added > 0 else None} if added else {})


def _values(rows: Sequence[Record], column: str) -> Counter[str]:
    """A new row's empty cell is not written."""
    return Counter(row[column] for row in rows if row.get(column, "null") != "null")


def _step(
    old: list[Record], new: list[Record], name: str, near: tuple[float, float]
) -> float | None:
    fresh = (moment_of(value) for value in _values(new, name) - _values(old, name))
    if len(old) != len(new) or any(time and near[0] <= time <= near[1] for time in fresh):
        return None
    then, now = total(old, name), total(new, name)
    if now == 1 and not _values(old, name):
        # A count may begin at a cell that is not there.
        return 1
    return None if then is None or now is None else now - then


def writers(
    profile: IdleProfile, runs: Sequence[Recording], recurring: Collection[str]
) -> dict[str, Written]:
    """`recurring` is the shapes of a job that comes round, which writes as often as it has time."""
    changes: defaultdict[str, list[Change]] = defaultdict(list)
    own: defaultdict[str, set[str]] = defaultdict(set)
    queue = set()
    for place, column in profile.columns:
        own[plain(place)].add(plain(column))
    for run in runs:
        history, named = run.history, names_of(run.history)
        queue |= {plain(named(name)) for name in run.queue}
        # What no write is known for is the job's.
        rest = differences(history.contents("enqueued"), history.contents("final"))
        for each in (*(Change(name, "", "job", columns) for name, columns in rest), *run.changes):
            columns = {plain(named(name)): step for name, step in each.columns.items()}
            change = Change(plain(named(each.place)), each.shape, each.by, columns, each.fleeting)
            changes[change.place].append(change)
    return {
        place: _written(changes[place], own[place], place in queue, recurring)
        for place in sorted({*changes, *own, *queue})
    }


def claiming(run: Recording) -> frozenset[str]:
    early = {c.shape for c in run.changes if c.by in ("queue", "opening") and c.place in run.queue}
    return frozenset(early - {c.shape for c in run.changes if c.by not in ("queue", "opening")})


def _written(
    changes: Sequence[Change], idle: set[str], of_queue: bool, recurring: Collection[str]
) -> Written:
    own, steps = idle | ({ROWS} if of_queue else set()), defaultdict(set)
    columns: defaultdict[str, set[str]] = defaultdict(set)
    for change in changes:
        for name, step in change.columns.items():
            marks = change.by == "opening" and of_queue and step in (None, 1)
            if change.by == "queue" or change.shape in recurring or marks:
                own.add(name)
            else:
                columns[name] |= {change.shape} - {""}
                steps[name].add(step)
    known = [change for change in changes if change.shape and change.by != "queue"]
    expiries = [change.fleeting for change in known if change.fleeting is not None]
    adding = {change.by for change in changes if change.shape and change.columns.get(ROWS)}
    return Written(
        columns={name: shapes for name, shapes in columns.items() if shapes or name not in own},
        own=own,
        counters={name for name in columns if of_queue and steps[name] == {1}} - {ROWS},
        of_queue=of_queue,
        by_webhook=bool(known) and all(change.by == "webhook" for change in known),
        expires=bool(expiries) and expiries[-1] and not (of_queue or idle),
        is_log=of_queue and "queue" in adding and len(adding) > 1,
    )
