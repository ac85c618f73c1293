"""Whether two runs have left the stores alike, which decides how long a trial is watched."""

import hashlib
from collections.abc import Collection, Mapping

from crashsweep.analysis.baseline.likeness import NUMBER, names_in, serials_of
from crashsweep.analysis.baseline.masks import is_word
from crashsweep.analysis.baseline.tables import Table, plain, tables
from crashsweep.analysis.baseline.writers import Contents
from crashsweep.model.baseline import Baseline, Written
from crashsweep.model.history import History
from crashsweep.model.target import covers


def random_columns(one: Mapping[str, Table], other: Mapping[str, Table]) -> dict[str, set[str]]:
    """By table or key, those that differ between two clean runs, or may name a numbered row."""
    places = [table.place for table in one.values()]
    serials = {row.get(n) for place in places for row in place["rows"] for n in place["serial"]}

    def values(table: Table, column: str) -> list[str]:
        return sorted(plain(row.get(column, "")) for row in table.rows)

    return {
        name: {
            column
            for column in names_in(one[name].rows)
            if (ours := values(one[name], column)) != values(other[name], column)
            or serials.issuperset(ours)
        }
        for name in one.keys() & other
    }


def substance(
    history: History, contents: Contents, baseline: Baseline, *, flags: bool = False
) -> str:
    """Equal for stores that differ only in who ran the job, when, and how often.

    With `flags`, a word that only a recovery writes counts too: beside the job's own columns, or in
    the queue's log.
    """
    idle, said = set(map(plain, baseline.idle_profile.places)), []
    back = _gaps(baseline.clean.contents("final"), contents)

    def cell(value: str) -> str:
        return NUMBER.sub(lambda found: back.get(found[0], found[0]), plain(value))

    def summed_up(column: str, value: str, random: Collection[str], written: Written) -> str:
        counted = column in written.counters and value != "0"
        return "*" if (column in random or counted) and _is_set(plain(value)) else cell(value)

    for name, table in sorted(tables(history, contents).items()):
        own, random = "{job" in name, baseline.random.get(name, ())
        written = baseline.written.get(name, Written())
        rows = {
            frozenset(
                (column, summed_up(column, value, random, written))
                for column, value in row.items()
                if _is_telling(column, written, flag=flags and is_word(value) and value != "null")
                if not covers(baseline.varies, f"{table.name}.{column}")
            )
            for row in table.rows
            if own or name not in idle or "{job" in repr(row)
        }
        if any(rows) and (own or not table.place["fleeting"]):
            said.append((name, sorted(map(sorted, rows))))
    return hashlib.sha256(repr(said).encode()).hexdigest()


def _gaps(clean: Contents, contents: Contents) -> dict[str, str]:
    """From the number of each row that follows one which was rolled back, to its usual number."""
    every = (
        (serials_of(contents[name]), serials_of(clean[name])) for name in clean.keys() & contents
    )
    pairs = (
        pair for new, old in every if len(new) == len(old) for pair in zip(new, old, strict=True)
    )
    return {str(new): str(old) for new, old in sorted(pairs) if new != old}


def _is_set(value: str) -> bool:
    return value not in ("", "null") and "{" not in value


def _is_telling(column: str, written: Written, *, flag: bool) -> bool:
    if column in written.columns:
        return flag or not (written.is_log and column in written.own)
    return column not in written.own and (flag or not (written.of_queue or written.columns))
