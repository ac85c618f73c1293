"""Whether two runs have left the stores alike."""

import hashlib
from collections.abc import Mapping, Sequence

from crashsweep.analysis.baseline.likeness import names_in, steady
from crashsweep.analysis.baseline.tables import Table, place_name, tables
from crashsweep.analysis.baseline.values import is_bookkeeping
from crashsweep.model.baseline import Baseline
from crashsweep.model.history import History, Place, Record

Contents = Mapping[str, Place]


def random_columns(one: Mapping[str, Table], other: Mapping[str, Table]) -> dict[str, set[str]]:
    """By table or key, those that differ between two clean runs."""
    found = {}
    for name in one.keys() & other:
        columns = names_in(one[name].rows)
        same = steady(one[name].rows, [(other[name].rows, lambda _, a, b: a == b)], columns)
        found[name] = set(columns) - set(same)
    return found


def substance(history: History, contents: Contents, baseline: Baseline) -> str:
    """Equal for stores that differ only in who ran the job, when, and how often."""
    idle = {place_name(history, name) for name in baseline.idle_profile.places}
    said = {}
    for name, table in tables(history, contents).items():
        own = "{job" in name
        rows = [row for row in table.rows if own or name not in idle or "{job" in repr(row)]
        if rows and not is_bookkeeping(name) and (own or not table.place["fleeting"]):
            said[name] = [{k: v for k, v in row.items() if not is_bookkeeping(k)} for row in rows]
    return _digest(said, baseline)


def _digest(rows: Mapping[str, Sequence[Record]], baseline: Baseline) -> str:
    def cell(name: str, column: str, value: str) -> tuple[str, str]:
        random = column in baseline.random.get(name, ())
        return column, "*" if random and value not in ("", "null") and "{" not in value else value

    said = [
        (name, sorted(sorted(cell(name, *item) for item in row.items()) for row in rows[name]))
        for name in sorted(rows)
    ]
    return hashlib.sha256(repr(said).encode()).hexdigest()
