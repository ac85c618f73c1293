"""Looking into MySQL without disturbing the worker that uses it."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from crashsweep.model.packing import unpacked
from crashsweep.model.thresholds import MAX_ROWS
from crashsweep.stores.base import Stored
from crashsweep.stores.mysql import rows
from crashsweep.stores.mysql.client import Client
from crashsweep.stores.mysql.rows import Stamp
from crashsweep.stores.mysql.schema import Table

# Stands for the rows of a table that cannot be read now, so that nobody takes them for gone.
LOCKED = "(the table is locked)"
_LOCKS = """
    select object_type, object_schema, object_name, lock_status
    from performance_schema.metadata_locks
    where lock_type in ('EXCLUSIVE', 'SHARED_NO_READ_WRITE') or object_type = 'USER LEVEL LOCK'
"""
Row = dict[str, Any]


class Reader:
    def __init__(self, database: str) -> None:
        self._database = database
        # The digests of each big table as it was at a start, and the last reading of each table.
        self._digests: dict[Stamp, frozenset[int]] = {}
        self._last: dict[Table, tuple[tuple[Stamp, Stamp | None], list[Row]]] = {}

    def contents(
        self, session: Client, tables: Sequence[Table], start: Mapping[str, Stored]
    ) -> dict[str, Stored]:
        stamps, held = _survey(session, tables)
        found = {"(named locks)": Stored(held, fleeting=True)} if held else {}
        for table in tables:
            place, stamp = self._place(table), stamps.get(table)
            then = start.get(place)
            if stamp is None:
                found[place] = Stored([], whole=False)
            elif then and then.stamp == stamp:
                found[place] = then
            elif stamp[0] > MAX_ROWS and not (then and then.stamp in self._digests):
                if not start:
                    self._digests[stamp] = frozenset(rows.digests(session, table))
                counted = [{"count(*)": stamp[0]}]
                found[place] = Stored(counted, table.serial, whole=False, stamp=stamp)
            else:
                fresh = self._rows(session, table, stamp, then)
                counted = [{"count(*)": stamp[0]}] if then and then.stamp in self._digests else []
                whole = len(fresh) <= MAX_ROWS
                shown = counted + (fresh if whole else [])
                found[place] = Stored(shown, table.serial, whole=whole, stamp=stamp)
        return found

    def traces(
        self,
        session: Client,
        tables: Sequence[Table],
        ids: Sequence[str],
        start: Mapping[str, Stored],
    ) -> list[tuple[str, str]]:
        stamps, _ = _survey(session, tables)
        found = [(self._place(table), LOCKED) for table in tables if table not in stamps]
        for table, stamp in stamps.items():
            for row in self._rows(session, table, stamp, start.get(self._place(table))):
                text = "\n".join(unpacked(str(value)) for value in row.values())
                if any(id_ in text for id_ in ids):
                    found.append((self._place(table), json.dumps(row)))
        return sorted(found)

    def _place(self, table: Table) -> str:
        return table.name if table.database == self._database else f"{table.database}.{table.name}"

    def _rows(self, session: Client, table: Table, stamp: Stamp, then: Stored | None) -> list[Row]:
        """Of a table that was big at the start, only those written since."""
        known = self._digests.get(then.stamp) if then else None
        key = stamp, then.stamp if then and known else None
        if not stamp[0] or key[0] == key[1]:
            return []
        if table not in self._last or self._last[table][0] != key:
            only = rows.digests(session, table).keys() - known if known else None
            self._last[table] = key, rows.read(session, table, only)
        return self._last[table][1]


def _survey(session: Client, tables: Sequence[Table]) -> tuple[dict[Table, Stamp], list[Row]]:
    """The stamps of the tables that can be read now, and the locks that GET_LOCK has given."""
    locks = session.texts(_LOCKS)
    locked = {(database, name) for kind, database, name, _ in locks if kind == "TABLE"}
    named = {n for kind, _, n, state in locks if (kind, state) == ("USER LEVEL LOCK", "GRANTED")}
    free = [table for table in tables if (table.database, table.name) not in locked]
    return rows.stamps(session, free), [{"lock": name} for name in sorted(named)]
