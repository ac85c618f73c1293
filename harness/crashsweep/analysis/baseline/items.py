"""Effects as items: what the clean runs send on a route, and how a trial's effects compare."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from crashsweep.analysis.baseline.likeness import (
    ABSENT,
    NUMBER,
    Fits,
    Translation,
    counted_up,
    differing,
    names_in,
    paired,
    steady,
)
from crashsweep.analysis.baseline.times import Span, Times
from crashsweep.analysis.baseline.values import timeless
from crashsweep.model.exchange import Call
from crashsweep.model.history import Record
from crashsweep.model.target import Route
from crashsweep.model.thresholds import LONG_ID

PATH = "(path)"
_IN_A_LIST = re.compile(r"(?:(.+?)\.)??(\d+)(\..+)?")


@dataclass(frozen=True)
class Item:
    """One thing done: an effect, or an entry of the list that it carries."""

    call: Call
    fields: Record
    # How many entries its request has.
    among: int = 1


@dataclass(frozen=True)
class Effects:
    """A job's effects on one route in one run."""

    calls: Sequence[Call]
    # Replaces the ids of jobs and of effects with names.
    named: Callable[[str], str]
    span: Span

    def items(self, batch: str | None) -> list[Item]:
        found = []
        for call in self.calls:
            plain, lists = self._parts(call)
            entries = [{}] if batch is None else lists.pop(batch, [])
            for entries_beside in lists.values():
                for name in names_in(entries_beside):
                    plain[name] = ", ".join(sorted(e[name] for e in entries_beside if name in e))
            found += [Item(call, plain | entry, len(entries)) for entry in entries]
        return found

    def batch(self) -> str | None:
        """The longest list whose entries all differ, from one request to the next too."""
        entries: defaultdict[str, list[Record]] = defaultdict(list)
        lists = [self._parts(call)[1] for call in self.calls]
        for name in lists[0] if lists else ():
            if all(name in each for each in lists):
                entries[name] += (entry for each in lists for entry in each[name])
        distinct = [
            name
            for name, every in entries.items()
            if len({tuple(sorted(entry.items())) for entry in every}) == len(every) > 1
        ]
        return max(distinct, key=lambda name: len(entries[name]), default=None)

    def _parts(self, call: Call) -> tuple[Record, dict[str, list[Record]]]:
        fields = dict(call.fields)
        if call.route == "SMTP":
            fields |= {f"to.{n}": to for n, to in enumerate(fields.pop("to", "").split(", "))}
        plain: Record = {PATH: self.named(call.path)}
        lists: defaultdict[str, dict[str, Record]] = defaultdict(dict)
        for name, value in fields.items():
            if found := _IN_A_LIST.fullmatch(name := self.named(name)):
                start, index, rest = found.groups("")
                entry = lists[start].setdefault(index, {})
                entry[f"{start}.*{rest}".lstrip(".")] = self.named(value)
            else:
                plain[name] = self.named(value)
        return plain, {name: list(entries.values()) for name, entries in lists.items()}


@dataclass(frozen=True)
class Difference:
    item: Item
    name: str
    wanted: str

    @property
    def value(self) -> str:
        return self.item.fields.get(self.name, ABSENT)


@dataclass
class Tally:
    # Each item that was done more often than in the clean run, with all of its effects.
    repeated: list[list[Call]] = field(default_factory=list)
    # Effects beyond the clean run's number, which are no known item.
    surplus: list[Call] = field(default_factory=list)
    wrong: list[Difference] = field(default_factory=list)
    missing: int = 0


@dataclass(frozen=True)
class Pattern:
    """What the clean runs agree on, for one job and one route."""

    route: Route
    batch: str | None
    items: Sequence[Item]
    # The fields that must not differ; of those, the ones that tell the items apart.
    compared: Sequence[str]
    telling: Sequence[str]
    # Fields that tell the items apart within a run, with values that cannot be foretold.
    unique: Sequence[str]
    times: Times
    # The fields that count the job's attempts.
    counting: Collection[str]
    # By field, each number in it that is another in the next job, as a row's number is.
    numbered: Mapping[str, Collection[str]]

    @classmethod
    def learn(
        cls,
        route: Route,
        clean: Effects,
        repeats: Sequence[tuple[Effects, Translation]],
        retried: Effects | None = None,
        next_job: Effects | None = None,
    ) -> "Pattern":
        batch = clean.batch()
        items = clean.items(batch)
        records = _records(items)
        runs = [(_records(sent.items(batch)), sent.span, to) for sent, to in repeats]
        times = Times.learn((records, clean.span), runs)
        counting = counted_up(records, _records(retried.items(batch))) if retried else set()
        names = [n for n in names_in(records) if not (_may_vary(route, n) or n in counting)]
        compared = steady(records, [(each, times.fits(to, span)) for each, span, to in runs], names)
        telling = [
            n for n in compared if len({times.still(n, r.get(n, ABSENT)) for r in records}) > 1
        ]
        every = [records, *(each for each, _, _ in runs)]
        unique = [name for name in names if all(_unique(run, name) for run in every)]
        numbered = _numbered(records, _records(next_job.items(batch))) if next_job else {}
        return cls(route, batch, items, compared, telling, unique, times, counting, numbered)

    def tally(self, sent: Effects, translation: Translation) -> Tally:
        items, wanted = sent.items(self.batch), _records(self.items)
        if self.route.idempotency == "natural":
            items = self._without_rewrites(items)
        fits = self._fits(translation, sent.span)
        added = [n for n in names_in(_records(items)) if not _may_vary(self.route, n)]
        known = {*names_in(wanted), *self.counting}
        names = [*self.compared, *(name for name in added if name not in known)]
        pairs = paired(wanted, _records(items), names, fits)
        done = {at: [items[index].call] for index, at in pairs.items()}
        tally = Tally()
        for item in (item for index, item in enumerate(items) if index not in pairs):
            same = [
                at
                for at, record in enumerate(wanted)
                if next(differing(record, item.fields, self.telling, fits), None) is None
            ]
            free = [at for at in same or range(len(wanted)) if at not in done]
            wrong = {at: self._differences(at, item, names, fits) for at in free or same}
            nearest = min(wrong, key=lambda at: len(wrong[at]), default=None)
            if nearest is None:
                tally.surplus.append(item.call)
                continue
            done.setdefault(nearest, []).append(item.call)
            if free or self.route.delivery == "at-least-once":
                tally.wrong += (
                    Difference(item, name, translation.of(wanted[nearest].get(name, ABSENT)))
                    for name in wrong[nearest]
                )
        tally.repeated = [sorted(c, key=lambda call: call.number) for c in done.values() if c[1:]]
        tally.missing = len(wanted) - len(done)
        if not tally.repeated:
            tally.repeated = self._alike(items)
            tally.missing += sum(len(calls) - 1 for calls in tally.repeated)
        return tally

    def _fits(self, translation: Translation, span: Span) -> Fits:
        but_for_numbers = self.times.fits(translation, span)

        def fits(name: str, wanted: str, value: str) -> bool:
            stale = wanted == value and any(
                translation.is_stale(number)
                for number in NUMBER.findall(wanted)
                if number in self.numbered.get(name, ())
            )
            if name in self.numbered and name not in self.times.moving and wanted != value:
                stale = translation.misnumbered(wanted, value, self.numbered[name])
            return not stale and but_for_numbers(name, wanted, value)

        return fits

    def _differences(self, at: int, item: Item, names: Sequence[str], fits: Fits) -> list[str]:
        wanted = self.items[at]
        found = list(differing(wanted.fields, item.fields, names, fits))
        if item.call.route != wanted.call.route:
            # Another route that does the same thing has a path and fields of its own.
            found = [n for n in found if n != PATH and n in item.fields and n in wanted.fields]
        if item.among != wanted.among:
            # A list may be cut up differently, and the request's own totals then differ.
            found = [n for n in found if "*" in n or not wanted.fields.get(n, "").isdecimal()]
        return found

    def _alike(self, items: Sequence[Item]) -> list[list[Call]]:
        for name in self.unique:
            alike: defaultdict[str | None, list[Call]] = defaultdict(list)
            for item in items:
                alike[item.fields.get(name)].append(item.call)
            if repeated := [calls for value, calls in alike.items() if value and calls[1:]]:
                return repeated
        return []

    def _without_rewrites(self, items: Sequence[Item]) -> list[Item]:
        """Setting a thing again, with a new timestamp or attempt number, changes nothing."""
        kept: list[Item] = []
        last: dict[str, Item] = {}
        moving = self.times.moving
        for item in items:
            before = last.get(item.call.path)
            same = (
                before
                and _timeless(before, moving) == _timeless(item, moving)
                and all(
                    before.fields.get(name) == item.fields.get(name)
                    for name in self.compared
                    if name not in moving
                )
            )
            if not same or len(kept) < len(self.items) > 1:
                kept.append(item)
            last[item.call.path] = item
        return kept


def _timeless(item: Item, names: Collection[str]) -> dict[str, str]:
    return {name: timeless(value) for name, value in item.fields.items() if name in names}


def _numbered(first: Sequence[Record], second: Sequence[Record]) -> dict[str, set[str]]:
    found: defaultdict[str, set[str]] = defaultdict(set)
    for ours, theirs in zip(first, second, strict=False):
        for name, value in ours.items():
            old, new = NUMBER.split(value), NUMBER.split(theirs.get(name, ""))
            if old[::2] == new[::2]:
                found[name] |= {one for one, other in zip(old, new, strict=True) if one != other}
    return found


def _records(items: Sequence[Item]) -> list[Record]:
    return [item.fields for item in items]


def _may_vary(route: Route, name: str) -> bool:
    return route.may_vary(name) or route.may_vary(name.replace(".*", ""))


def _unique(records: Sequence[Mapping[str, str]], name: str) -> bool:
    values = {record.get(name, "") for record in records}
    solid = all(len(value) >= LONG_ID and timeless(value) == value for value in values)
    return solid and len(values) == len(records) > 1
