"""What the stores hold, in a form that can be compared between runs."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from crashsweep.analysis.baseline.masks import TOKEN
from crashsweep.analysis.baseline.names import names_of
from crashsweep.analysis.baseline.values import timeless
from crashsweep.model.history import History, Place, Record


@dataclass(frozen=True)
class Table:
    """A table or a key, with the ids of jobs and effects named alike in every run."""

    place: Place
    name: str
    rows: list[Record]
    # After `setup`.
    before: list[Record]


def tables(history: History, contents: Mapping[str, Place]) -> dict[str, Table]:
    named = names_of(history)

    def tidy(rows: list[Record], place: Place) -> list[Record]:
        return [
            {plain(named(k)): named(v) for k, v in row.items() if k not in place["serial"]}
            for row in rows
        ]

    rows: defaultdict[str, list[Record]] = defaultdict(list)
    found = {}
    for raw, place in contents.items():
        # Keys that differ only in an id are as the rows of one table.
        name = plain(named(raw))
        rows[name] += tidy(place["rows"], place)
        before = tidy(place["before"] or [], place)
        found[name] = Table(place, plain(named(place["name"])), rows[name], before)
    return found


def plain(text: str) -> str:
    return timeless(TOKEN.sub("*", text))
