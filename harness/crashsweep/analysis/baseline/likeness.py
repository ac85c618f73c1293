"""Whether records of two runs say the same, given that each run had a job of its own."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from crashsweep.analysis.baseline.masks import mask
from crashsweep.analysis.baseline.names import namer
from crashsweep.analysis.baseline.tables import Table, tables
from crashsweep.analysis.baseline.values import timeless
from crashsweep.model.baseline import Baseline, Written
from crashsweep.model.history import History, Observation, Place, Record
from crashsweep.model.thresholds import CANDIDATES, SHORTEST_FRESH

ABSENT = "(absent)"
NUMBER = re.compile(r"(\d{1,18})")
_JOB = re.compile(r"\{job\d*\}")
_PIECE = re.compile(r"[^\W_]+")

# Whether a field has, in another run, the value that it has in the clean run.
Fits = Callable[[str, str, str], bool]
# By table or key: the columns that each job fills anew, and those that are alike in every run.
Fresh = Mapping[str, tuple[Sequence[str], Sequence[str]]]


def at_the_end(history: History) -> dict[str, Table]:
    return tables(history, history.contents("final"))


def fresh_columns(baseline: Baseline) -> Fresh:
    ours, *others = map(at_the_end, (baseline.clean, *baseline.repeats))
    found = {}
    for name, table in ours.items():
        runs = [table.rows, *(run[name].rows for run in others if name in run)]
        own = baseline.written.get(name, Written()).own
        columns = [column for column in names_in(table.rows) if column not in own]
        alike = [
            column
            for column in columns
            if len({tuple(sorted(timeless(r.get(column, "")) for r in rows)) for rows in runs}) == 1
        ]
        if fresh := [column for column in columns if column not in alike]:
            found[name] = fresh, alike
    return found


@dataclass(frozen=True)
class Translation:
    """From the clean run's data to another run's, cell by cell.

    The cells are those that `enqueue` stored, the `fresh` ones, and the numbers that a store gave.
    """

    clean: History
    other: History
    fresh: Fresh = field(default_factory=dict)
    # The stores at the end of a trial that has no horizon, since it only waits for the probe.
    probed: Observation | None = None

    def fits(self, name: str, wanted: str, value: str) -> bool:
        if wanted == value or self._renumbered(wanted, value):
            return True
        if self._unanswered and len(around := _JOB.split(wanted)) > 1:
            pattern = f"(?:{self._unanswered})".join(map(re.escape, around))
            if re.fullmatch(pattern, value):
                return True
        parts = self._known.split(wanted) if self._choices else [wanted]
        if len(parts) == 1:
            return False
        pattern = "".join(
            self._pattern(part) if index % 2 else re.escape(part)
            for index, part in enumerate(parts)
        )
        return re.fullmatch(pattern, value, re.DOTALL) is not None

    def of(self, value: str) -> str:
        """What a value of the clean run should be in the other, for a message."""
        if not self._choices:
            return value
        return self._known.sub(lambda found: self._choices[found[0]][0] or found[0], value)

    def is_stale(self, number: str) -> bool:
        """Each row that had this number in the clean run has another."""
        return int(number) not in self._numbers.get(int(number), {int(number)})

    def misnumbered(self, wanted: str, value: str, moving: Collection[str]) -> bool:
        """It has another row's number for one that is not `moving`, whose row is still there."""
        pairs = zip(NUMBER.findall(wanted), NUMBER.findall(value), strict=False)
        return self._renumbered(wanted, value) and any(
            old != new and old not in moving and int(old) not in self._lost for old, new in pairs
        )

    def _pattern(self, part: str) -> str:
        """A piece may equal fresh data by chance, so it may also stay as it is."""
        choices = (".+" if c is None else re.escape(c) for c in (part, *self._choices[part]))
        return f"(?:{'|'.join(choices)})"

    def _renumbered(self, wanted: str, value: str) -> bool:
        """A row that was rolled back, or left by an earlier attempt, uses up a number."""
        ours, theirs = NUMBER.split(wanted), NUMBER.split(value)
        return ours[::2] == theirs[::2] and all(
            old == new
            or int(new) in self._numbers.get(int(old), set()) - {int(old)}
            or int(old) in self._unread
            for old, new in zip(ours[1::2], theirs[1::2], strict=True)
        )

    @cached_property
    def _unread(self) -> set[int]:
        """The clean run's numbers, if the other ended with no look at what its own are."""
        places = () if self._last_look else self.clean.contents("final").values()
        return {number for place in places for number in serials_of(place)}

    @cached_property
    def _lost(self) -> set[int]:
        """The clean run's numbers that some table of the other run lacks."""
        theirs = self._last_look.contents if self._last_look else {}
        return {
            number
            for name, place in self.clean.contents("final").items()
            for number in {*serials_of(place)}
            - {*(serials_of(theirs[name]) if name in theirs else ())}
        }

    @cached_property
    def _last_look(self) -> Observation | None:
        return self.other.observed("final") or self.probed

    @cached_property
    def _unanswered(self) -> str:
        """A pattern for the ids that an answer gave in the clean run, and the other never got."""
        lost = [
            value
            for ours, other in zip(self.clean.jobs, self.other.jobs, strict=False)
            for name, value in ours.names.items()
            if other.status and name not in other.names and value in ours.ids
        ]
        piece = f"(?:{_PIECE.pattern}|{_JOB.pattern})"
        forms = (piece.join(map(re.escape, _PIECE.split(value))) for value in lost)
        return "|".join([*forms, _JOB.pattern]) if lost else ""

    @cached_property
    def _choices(self) -> dict[str, list[str | None]]:
        """None stands for a cell that the other run has not stored, and so for any value."""
        choices: defaultdict[str, dict[str | None, None]] = defaultdict(dict)
        theirs = dict(_enqueued(self.other))
        for where, ours in _enqueued(self.clean):
            for old, new in _pieces(ours, theirs.get(where, ours)):
                if new is not None:
                    choices[old][new] = None
        given = set(choices)
        for ours, other in self._stored():
            for old, new in _pieces(ours, other):
                if len(old) >= SHORTEST_FRESH and old not in given:
                    choices[old][new] = None
        return {old: list(new) for old, new in choices.items()}

    def _stored(self) -> Iterator[tuple[str, str | None]]:
        """Each fresh cell, with each that it may be in the other run."""
        ours, theirs = (at_the_end(run) if self.fresh else {} for run in (self.clean, self.other))
        for name, (columns, alike) in self.fresh.items():
            rows, twins = theirs[name].rows if name in theirs else [], defaultdict(list)
            for row in rows:
                twins[_said(row, alike)].append(row)
            for row in (row for row in ours[name].rows if row not in ours[name].before):
                candidates = twins.get(_said(row, alike), rows)
                for column in filter(row.get, columns):
                    values = {each.get(column, "null") for each in candidates[: CANDIDATES + 1]}
                    known = 0 < len(candidates) <= CANDIDATES and not values & {"null", ""}
                    yield from ((row[column], v) for v in (sorted(values) if known else [None]))

    @cached_property
    def _known(self) -> re.Pattern[str]:
        longest_first = sorted(self._choices, key=len, reverse=True)
        return re.compile(rf"(?<![^\W_])({'|'.join(map(re.escape, longest_first))})(?![^\W_])")

    @cached_property
    def _numbers(self) -> dict[int, set[int]]:
        """From the number that a store gave a row, in any table, to what that row's may now be."""
        ours = self.clean.contents("final")
        theirs = self._last_look.contents if self._last_look else {}
        numbers: defaultdict[int, set[int]] = defaultdict(set)
        for name in ours.keys() & theirs:
            old, new = serials_of(ours[name]), serials_of(theirs[name])
            added = set(new) - set(old)
            for at, number in enumerate(old):
                numbers[number] |= {new[at]} if len(old) == len(new) else {number, *added}
        return numbers


def _said(row: Record, columns: Sequence[str]) -> tuple[str, ...]:
    return tuple(timeless(row.get(column, "")) for column in columns)


def _pieces(ours: str, other: str | None) -> Iterator[tuple[str, str | None]]:
    """A value that differs, and each word of it that does. None where that word has no match."""
    if ours and ours != other:
        yield ours, other
        old, new = (_PIECE.findall(_JOB.sub("", timeless(text or ""))) for text in (ours, other))
        if len(old) == len(new):
            yield from ((one, two) for one, two in zip(old, new, strict=True) if one != two)
        else:
            yield from ((one, None) for one in old if mask(one) != one != ours)


def serials_of(place: Place) -> list[int]:
    cells = (row.get(name, "") for row in place["rows"] for name in place["serial"][:1])
    return sorted(int(cell) for cell in cells if cell.isdecimal())


def _enqueued(history: History) -> Iterator[tuple[tuple[str, int, str], str]]:
    named = namer(history)
    rows: defaultdict[str, int] = defaultdict(int)
    contents = history.contents("enqueued")
    for name in sorted(contents, key=named):
        place, kind = contents[name], mask(named(name))
        old = {tuple(row.items()) for row in place["before"] or ()}
        for row in [{"": name}, *(row for row in place["rows"] if tuple(row.items()) not in old)]:
            rows[kind] += 1
            yield from (((kind, rows[kind], named(k)), named(v)) for k, v in row.items())


def differing(wanted: Record, seen: Record, names: Iterable[str], fits: Fits) -> Iterator[str]:
    return (n for n in names if not fits(n, wanted.get(n, ABSENT), seen.get(n, ABSENT)))


def paired(
    wanted: Sequence[Record], seen: Sequence[Record], names: Sequence[str], fits: Fits
) -> dict[int, int]:
    """For each record seen that has one, its own equal among those wanted, in any order."""
    pairs: dict[int, int] = {}
    free = dict(enumerate(wanted))
    for test in (lambda _, one, other: one == other, fits):
        for index, record in enumerate(seen):
            equals = (
                at
                for at, candidate in free.items()
                if next(differing(candidate, record, names, test), None) is None
            )
            if index not in pairs and (at := next(equals, None)) is not None:
                pairs[index] = at
                del free[at]
    return pairs


def steady(
    clean: Sequence[Record], repeats: Sequence[tuple[Sequence[Record], Fits]], names: Iterable[str]
) -> list[str]:
    """Those names under which every clean run has the same records."""

    def agree(chosen: list[str]) -> bool:
        return all(
            len(paired(clean, records, chosen, fits)) == min(len(clean), len(records))
            for records, fits in repeats
        )

    alone = [name for name in names if agree([name])]
    if agree(alone):
        return alone
    kept: list[str] = []
    for name in alone:
        kept += [name] if agree([*kept, name]) else []
    return kept


def counted_up(clean: Sequence[Record], retried: Sequence[Record]) -> set[str]:
    """The names whose whole numbers are each one higher on a second attempt, or come only then."""

    def numbers(records: Sequence[Record], name: str) -> list[int]:
        values = (record.get(name, "") for record in records)
        return sorted(int(value) for value in values if NUMBER.fullmatch(value))

    return {
        name
        for name in names_in(retried)
        if (higher := numbers(retried, name))
        and (name not in names_in(clean) or higher == [n + 1 for n in numbers(clean, name)])
    }


def names_in(records: Iterable[Record]) -> list[str]:
    return list(dict.fromkeys(name for record in records for name in record))
