"""What the stores hold, and `state-differs`."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from crashsweep.analysis.baseline.likeness import (
    ABSENT,
    Fits,
    Translation,
    differing,
    names_in,
    paired,
    steady,
)
from crashsweep.analysis.baseline.masks import TOKEN
from crashsweep.analysis.baseline.outcome import Criteria, names_of
from crashsweep.analysis.baseline.values import is_bookkeeping, timeless
from crashsweep.model.baseline import Baseline
from crashsweep.model.history import History, Place, Record
from crashsweep.model.result import Finding

CHECK = "state-differs"
_SHOWN = 80


@dataclass(frozen=True)
class Table:
    """A table or a key, with ids and times named alike in every run."""

    place: Place
    rows: Sequence[Record]
    before: Sequence[Record] | None
    query: str

    def state_line(self, column: str) -> str:
        """The query for `[state]`, narrowed to the job's rows where one column says which."""
        query = self.query.replace("{column}", column.partition(".")[0])
        own = [name for row in self.rows for name, value in row.items() if value == "{job}"]
        if "{column}" not in self.query or not own or "." in own[0]:
            return query
        return f"{query[:-1]} where {own[0]} = '{{job}}'\""


def tables(
    history: History, contents: Mapping[str, Place], times: Callable[[str], str] = timeless
) -> dict[str, Table]:
    named = names_of(history)

    def plain(text: str) -> str:
        return times(TOKEN.sub("*", named(text)))

    def tidy(rows: Sequence[Record], place: Place) -> list[Record]:
        return [
            {plain(k): plain(v) for k, v in row.items() if k not in place["serial"]} for row in rows
        ]

    rows: defaultdict[str, list[Record]] = defaultdict(list)
    found = {}
    for raw, place in contents.items():
        # Keys that differ only in an id are as the rows of one table.
        name = plain(raw)
        rows[name] += tidy(place["rows"], place)
        before = None if place["before"] is None else tidy(place["before"], place)
        found[name] = Table(place, rows[name], before, named(place["query"]))
    return found


def place_name(history: History, raw: str) -> str:
    return timeless(TOKEN.sub("*", names_of(history)(raw)))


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


def state_differs(history: History, criteria: Criteria) -> Iterator[Finding]:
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
        asked = [q for q in criteria.queries or () if _mentions(q, _short(name))]
        columns = [c for c in columns if not any(_reads(query, c) for query in asked)]
        if len(rows) != len(wanted) and not asked:
            message = f"{name} has {len(rows):,} rows, but a clean run leaves {len(wanted):,}"
            yield _finding(message, name, known[0].state_line("count(*)"))
        elif differs := _first_difference(wanted, rows, steady(wanted, others, columns), fits):
            column, value, right = differs
            message = f"{name} has {column} = {value}, but a clean run leaves {right}"
            yield _finding(message, name, known[0].state_line(column))


def _short(name: str) -> str:
    return name.partition(" ")[2]


def _mentions(query: str, word: str) -> bool:
    bare = word.rpartition(".")[2]
    return bool(re.search(rf"(?i)(?<!\w){re.escape(bare)}(?!\w)", query))


def _reads(query: str, column: str) -> bool:
    everything = re.search(r"(?i)(select|\.)\s*\*", query)
    return bool(everything) or _mentions(query, column.partition(".")[0])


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


def _finding(message: str, name: str, query: str) -> Finding:
    key = re.sub(r"\W+", "_", re.sub(r"\{.*?\}", "", _short(name))).strip("_") or "value"
    fix = (
        "make that write in the same transaction as the record that it is done. To make this a "
        f"failure, add under [state]: {key} = {query}"
    )
    return Finding(CHECK, message, fix, warning=True)
