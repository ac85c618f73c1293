"""`state-differs`: what the job stores must keep each relation that it has in the clean runs."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile

from crashsweep.analysis.baseline.likeness import (
    ABSENT,
    Fits,
    Translation,
    at_the_end,
    counted_up,
    differing,
    fresh_columns,
    paired,
    steady,
)
from crashsweep.analysis.baseline.outcome import Criteria
from crashsweep.analysis.baseline.tables import Table, tables
from crashsweep.analysis.baseline.times import Times, span_of
from crashsweep.analysis.baseline.values import total
from crashsweep.faults.kinds import KINDS
from crashsweep.model.baseline import ROWS, Baseline, Written
from crashsweep.model.history import Fired, History, Operation, Record
from crashsweep.model.result import Complaint
from crashsweep.model.target import Query, covers
from crashsweep.model.thresholds import SHORTEST_FRESH

_SHOWN = 80
_AT_ONCE = "make that write in the same transaction as the record that it is done"


@dataclass(frozen=True)
class _Run:
    history: History

    @cached_property
    def end(self) -> dict[str, Table]:
        return at_the_end(self.history)

    @cached_property
    def start(self) -> dict[str, Table]:
        return tables(self.history, self.history.contents("enqueued"))

    @cached_property
    def writes(self) -> Counter[str]:
        return writes_of(self.history)


def _writes(history: History) -> list[Operation]:
    every = history.each(Operation)
    return [op for op in every if not (op.reads or op.pending or op.call or op.reply == "error")]


def writes_of(history: History) -> Counter[str]:
    """By shape."""
    return Counter(op.shape for op in _writes(history))


def writes_as_usual(history: History, baseline: Baseline) -> bool:
    """The job has made each of its own writes as often as in both clean runs."""
    first, second, seen = map(writes_of, (baseline.clean, baseline.repeats[0], history))
    steady = (shape for shape in baseline.own_writes if first[shape] == second[shape])
    return all(seen[shape] == first[shape] for shape in steady)


@dataclass(frozen=True)
class _Place:
    """One table or key of the job's, in the clean runs."""

    name: str
    table: Table
    written: Written
    runs: Sequence[_Run]
    criteria: Criteria
    advice: tuple[str, str] | None = None

    def rows(self, tables: Mapping[str, Table]) -> list[Record]:
        return tables[self.name].rows if self.name in tables else self.table.before

    @cached_property
    def columns(self) -> list[str]:
        """Those that the job writes, less the queue's, the target's, and what a query reads."""
        retried, clean = self.criteria.baseline.retried, self.rows(self.runs[0].end)
        counting = counted_up(clean, self.rows(at_the_end(retried))) if retried else ()
        asked = [q for q in self.criteria.queries or () if _mentions(q, self.table.name)]
        return [
            column
            for column in self.written.columns
            if column not in self.written.own
            and column not in counting
            and not covers(self.criteria.baseline.varies, self.spelt(column))
            and not any(column == ROWS or _reads(query, column) for query in asked)
        ]

    def spelt(self, column: str) -> str:
        return self.table.name + ("" if column == ROWS else f".{column}")

    def complaint(self, said: str, column: str, fix: str = _AT_ONCE) -> Complaint:
        name = json.dumps(self.spelt(column).replace("[", "[[]"), ensure_ascii=False)
        fix, cause = self.advice or (fix, f"{self.name} differs")
        fix += f". If it may differ, put varies = [{name}] at the top of the target file"
        return Complaint(f"{self.name} {said}", fix, (), self.name, cause)

    def differences(self, seen: _Run, to: Callable[[_Run], Translation]) -> Iterator[Complaint]:
        clean, *repeats = self.runs
        wanted, rows = self.rows(clean.end), self.rows(seen.end)
        if any(len(self.rows(run.end)) != len(wanted) for run in repeats):
            return

        def more_writes(column: str) -> list[int]:
            return [seen.writes[s] - clean.writes[s] for s in self.written.columns[column]]

        def counted_by_recovery(column: str) -> bool:
            """The job's own write came as usual and last, and left more than it would set."""
            if column not in self.written.counters or any(more_writes(column)):
                return False
            own = self.written.columns[column]
            later = takewhile(lambda op: op.shape not in own, reversed(_writes(seen.history)))
            if any(op.jobs and op.shape not in clean.writes for op in later):
                return False
            return (total(rows, column) or 0) > (total(wanted, column) or 0)

        columns = [column for column in self.columns if not counted_by_recovery(column)]
        others = [(self.rows(run.end), span_of(run.history), to(run)) for run in repeats]
        times = Times.learn((wanted, span_of(clean.history)), others)
        fits = times.fits(to(seen), span_of(seen.history))
        names = steady(
            wanted,
            [(each, times.fits(translation, span)) for each, span, translation in others],
            (column for column in columns if column != ROWS),
        )
        pairs = paired(wanted, rows, names, fits)
        extra = [row for index, row in enumerate(rows) if index not in pairs]
        matched = set(pairs.values())
        missing = [row for at, row in enumerate(wanted) if at not in matched]
        # A row that is like no other, from a write of the recovery's own, is the recovery's.
        if len(rows) != len(wanted) and ROWS in columns:
            repeated = any(more_writes(ROWS)) or paired(wanted, extra, names, fits)
            if repeated or len(rows) < len(wanted):
                said = f"has {len(rows):,} rows, but a clean run leaves {len(wanted):,}"
                yield self.complaint(said, ROWS)
        if missing and extra:
            yield self._first_difference(missing, extra[0], names, fits)
        elif len(rows) == len(wanted):
            yield from self._wrong_steps(seen, columns)

    def _first_difference(
        self, missing: Sequence[Record], row: Record, names: Sequence[str], fits: Fits
    ) -> Complaint:
        nearest = min(missing, key=lambda one: len(list(differing(one, row, names, fits))))
        column = next(differing(nearest, row, names, fits))
        value, right = (each.get(column, ABSENT)[:_SHOWN] or '""' for each in (row, nearest))
        return self.complaint(f"has {column} = {value}, but a clean run leaves {right}", column)

    def _wrong_steps(self, seen: _Run, columns: Sequence[str]) -> Iterator[Complaint]:
        """An amount that each job begins with anew must still move as far."""

        def step(run: _Run, column: str) -> float | None:
            start, end = self.rows(run.start), self.rows(run.end)
            then, now = total(start, column), total(end, column)
            return None if then is None or now is None or len(start) != len(end) else now - then

        for column in columns:
            if len({total(self.rows(run.end), column) for run in self.runs}) == 1:
                continue
            usual, *others, moved = (step(run, column) for run in (*self.runs, seen))
            alike = [math.isclose(usual or 0, each or 0, abs_tol=1e-6) for each in (*others, moved)]
            if usual and moved is not None and all(alike[:-1]) and not alike[-1]:
                said = f"has {column} moved by {moved:,.15g}, where a clean run has {usual:,.15g}"
                yield self.complaint(said, column)


def _places(criteria: Criteria, seen: Sequence[_Run] = ()) -> Iterator[_Place]:
    baseline = criteria.baseline
    runs = [_Run(history) for history in (baseline.clean, *baseline.repeats)]
    for name, written in baseline.written.items():
        known = [run.end.get(name) for run in (*runs, *seen)]
        if not (table := next(filter(None, known), None)):
            continue
        # A key that no clean run leaves may be any leftover, and one that expires may have gone.
        left = all(known[: len(runs)]) or table.place["before"] is not None
        gone = not all(known) and table.place["fleeting"]
        if left and not gone and all(each.place["whole"] for each in known if each):
            place = _Place(name, table, written, runs, criteria)
            yield from [place] if place.columns else []


def compared(criteria: Criteria) -> list[str]:
    return [place.name for place in _places(criteria)]


def not_compared(baseline: Baseline) -> Iterator[str]:
    """What a clean run leaves that is the queue's own, or that is too big to read."""
    for name, table in at_the_end(baseline.clean).items():
        written = baseline.written.get(name, Written())
        own = sorted(written.own - {ROWS})
        if not table.place["whole"] or (own and written.columns.keys() <= written.own):
            yield name
        elif own:
            yield f"{name} ({', '.join(own)})"


def state_differs(
    history: History, criteria: Criteria, advice: tuple[str, str] | None = None
) -> Iterator[Complaint]:
    """For a trial whose jobs all took the clean run's path. `advice` is a fix and a cause."""
    baseline, seen = criteria.baseline, _Run(history)
    translations: dict[int, Translation] = {}

    def to(run: _Run) -> Translation:
        return translations.setdefault(id(run.history), Translation(baseline.clean, run.history))

    # Once something else has done a lost webhook's work, its note of the event is not owed.
    lost = any(KINDS[fired.fault].loses_a_webhook for fired in history.each(Fired))
    stood_in = lost and seen.writes.keys() - writes_of(baseline.clean).keys()
    places = [replace(place, advice=advice) for place in _places(criteria, [seen])]
    for place in places:
        only_noted = place.written.by_webhook and ROWS in place.written.columns
        if not (stood_in and only_noted and place.rows(seen.end) == place.table.before):
            yield from list(place.differences(seen, to))[:1]
    yield from _parted(places, seen, baseline)
    for name, table in seen.end.items():
        written = baseline.written.get(name, Written())
        if written.expires and table.rows and not table.place["fleeting"]:
            place = _Place(name, table, written, (), criteria)
            if not covers(criteria.baseline.varies, table.name):
                fix = "set the key and its expiry in one command, or in one transaction"
                yield place.complaint("never expires, but in a clean run it does", ROWS, fix)


def _parted(places: Sequence[_Place], seen: _Run, baseline: Baseline) -> Iterator[Complaint]:
    """Columns that hold the same fresh values in each clean run must still do so."""

    def values(place: _Place, column: str, run: _Run) -> frozenset[str]:
        cells = (row.get(column, "") for row in place.rows(run.end))
        return frozenset(cell for cell in cells if len(cell) >= SHORTEST_FRESH and cell != "null")

    fresh, alike = fresh_columns(baseline), defaultdict(list)
    for place in places:
        for column in sorted(set(place.columns).intersection(fresh.get(place.name, [()])[0])):
            if all(held := tuple(values(place, column, run) for run in place.runs)):
                alike[held].append((place, column))
    for (first, one), *others in alike.values():
        for place, column in others:
            if values(first, one, seen) != values(place, column, seen):
                said = f"has a {column} that is not {first.spelt(one)}, as it is in a clean run"
                yield place.complaint(said, column, "store the value once, and read it back")


def _mentions(query: Query, name: str) -> bool:
    """With or without what qualifies it, such as a table's schema."""
    return bool(query.words & {name.lower(), name.lower().rpartition(".")[2]})


def _reads(query: Query, column: str) -> bool:
    return query.every_column or _mentions(query, column.partition(".")[0])
