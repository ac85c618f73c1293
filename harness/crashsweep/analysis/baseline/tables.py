"""What the stores hold, in a form that can be compared between runs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from crashsweep.analysis.baseline.masks import TOKEN
from crashsweep.analysis.baseline.outcome import names_of
from crashsweep.analysis.baseline.values import timeless
from crashsweep.model.history import History, Place, Record


@dataclass(frozen=True)
class Table:
    """A table or a key, with ids and times named alike in every run."""

    place: Place
    name: str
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


def tables(history: History, contents: Mapping[str, Place]) -> dict[str, Table]:
    named = names_of(history)

    def plain(text: str) -> str:
        return timeless(TOKEN.sub("*", named(text)))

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
        found[name] = Table(place, plain(place["name"]), rows[name], before, named(place["query"]))
    return found


def place_name(history: History, raw: str) -> str:
    return timeless(TOKEN.sub("*", names_of(history)(raw)))
