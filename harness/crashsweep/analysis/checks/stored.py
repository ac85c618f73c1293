"""`state-differs`: a table or key that only the job writes ends otherwise than in a clean run."""

import re
from collections.abc import Iterator, Sequence

from crashsweep.analysis.baseline.likeness import (
    ABSENT,
    Fits,
    Translation,
    differing,
    names_in,
    paired,
    steady,
)
from crashsweep.analysis.baseline.outcome import Criteria
from crashsweep.analysis.baseline.tables import Table, tables
from crashsweep.analysis.baseline.values import is_bookkeeping
from crashsweep.model.baseline import Baseline
from crashsweep.model.history import History, Record
from crashsweep.model.result import Complaint
from crashsweep.model.target import Query

_SHOWN = 80


def _at_the_end(history: History) -> dict[str, Table]:
    return tables(history, history.contents("final"))


def compared(criteria: Criteria) -> list[str]:
    """The tables and keys that the job changes, and that `state-differs` looks at."""
    baseline = criteria.baseline
    runs = [_at_the_end(run) for run in baseline.repeats]
    return [
        name
        for name, table in _at_the_end(baseline.clean).items()
        if _is_the_jobs(name, table, baseline) and all(name in run for run in runs)
    ]


def _is_the_jobs(name: str, table: Table, baseline: Baseline) -> bool:
    own = name in baseline.queue or is_bookkeeping(name)
    return not own and table.place["whole"] and not table.place["fleeting"]


def state_differs(history: History, criteria: Criteria) -> Iterator[Complaint]:
    """For a trial whose jobs all took the clean run's path."""
    baseline = criteria.baseline
    clean, seen = _at_the_end(baseline.clean), _at_the_end(history)
    repeats = [(_at_the_end(run), Translation(baseline.clean, run)) for run in baseline.repeats]
    fits = Translation(baseline.clean, history).fits
    # A key that only this run has may be any leftover. A table, or a seeded key, is the app's.
    for name in [*clean, *(n for n in seen if n not in clean and seen[n].before is not None)]:
        known = [run[name] for run in (clean, seen) if name in run]
        if not all(_is_the_jobs(name, table, baseline) for table in known):
            continue
        untouched = known[0].before or []
        wanted, rows, *again = (
            run[name].rows if name in run else untouched
            for run in (clean, seen, *(run for run, _ in repeats))
        )
        if any(len(each) != len(wanted) for each in again):
            continue
        others = [(each, to.fits) for each, (_, to) in zip(again, repeats, strict=True)]
        columns = [c for c in names_in([*wanted, *rows]) if not is_bookkeeping(c)]
        asked = [q for q in criteria.queries or () if _mentions(q, known[0].name)]
        columns = [c for c in columns if not any(_reads(query, c) for query in asked)]
        if len(rows) != len(wanted) and not asked:
            message = f"{name} has {len(rows):,} rows, but a clean run leaves {len(wanted):,}"
            yield _complaint(message, known[0], "count(*)")
        elif differs := _first_difference(wanted, rows, steady(wanted, others, columns), fits):
            column, value, right = differs
            message = f"{name} has {column} = {value}, but a clean run leaves {right}"
            yield _complaint(message, known[0], column)


def _mentions(query: Query, name: str) -> bool:
    """With or without what qualifies it, such as a table's schema."""
    return bool(query.words & {name.lower(), name.lower().rpartition(".")[2]})


def _reads(query: Query, column: str) -> bool:
    return query.every_column or _mentions(query, column.partition(".")[0])


def _first_difference(
    wanted: Sequence[Record], rows: Sequence[Record], columns: Sequence[str], fits: Fits
) -> tuple[str, str, str] | None:
    pairs = paired(wanted, rows, columns, fits)
    missing = [record for at, record in enumerate(wanted) if at not in set(pairs.values())]
    extra = [row for index, row in enumerate(rows) if index not in pairs]
    if not missing or not extra:
        return None
    nearest = min(missing, key=lambda one: len(list(differing(one, extra[0], columns, fits))))
    column = next(differing(nearest, extra[0], columns, fits))
    return column, extra[0].get(column, ABSENT)[:_SHOWN], nearest.get(column, ABSENT)[:_SHOWN]


def _complaint(message: str, table: Table, column: str) -> Complaint:
    key = re.sub(r"\W+", "_", re.sub(r"\{.*?\}", "", table.name)).strip("_") or "value"
    fix = (
        "make that write in the same transaction as the record that it is done. To make this a "
        f"failure, add under [state]: {key} = {table.state_line(column)}"
    )
    return Complaint(message, fix)
