"""The tables of a database, and asking each the same question. One not written is asked once."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from crashsweep.stores.postgres import client
from crashsweep.stores.postgres.client import Client

_HERE = "(select oid from pg_database where datname = current_database())"
_LOCKED = f"""
    select relation from pg_locks
    where mode = 'AccessExclusiveLock' and relation is not null and database = {_HERE}
"""
# A partition goes by its root's name. spatial_ref_sys is PostGIS's 8,500 rows of constants.
_TABLES = f"""
    with locked as materialized ({_LOCKED})
    select c.oid, c.relfilenode, n.nspname, c.relname,
        concat(nullif(rn.nspname, 'public') || '.', root.relname),
        case when c.oid in (select relation from locked) then null
             else pg_relation_size(c.oid) end
    from pg_class c
    join pg_namespace n on n.oid = c.relnamespace
    join pg_class root on root.oid = coalesce(pg_partition_root(c.oid), c.oid)
    join pg_namespace rn on rn.oid = root.relnamespace
    where c.relkind = 'r' and c.relpersistence <> 't' and c.relname <> 'spatial_ref_sys'
    and n.nspname not in ('pg_catalog', 'information_schema')
"""
_CATALOGS = """
    select pg_relation_filenode(oid) from pg_class
    where relkind = 'r' and relnamespace = 'pg_catalog'::regnamespace and not relisshared
"""
_QUESTIONS_KEPT = 32


class Table(NamedTuple):
    oid: int
    node: int
    # As SQL spells it, and as a report does.
    name: str
    place: str


class Survey(NamedTuple):
    tables: list[Table]
    locked: list[Table]
    # The answer of each table that is not locked. One that has no rows to give may be missing.
    rows: Mapping[Table, list[Any]]


class Question(NamedTuple):
    # What follows SELECT, for a table's name and a condition on its rows.
    select: Callable[[str, str], str]
    # That condition, by the table's place.
    condition: Callable[[str], str]


class Memory:
    """What the tables of one template answer. It holds for every copy, until that is written."""

    def __init__(self, written: Callable[[set[int]], set[int]]) -> None:
        self._written = written
        self._tables: list[Table] = []
        self._catalogs: set[int] = set()
        self._answers: Callable[[str], dict[tuple[int, str], list[Any]]]
        self._answers = lru_cache(_QUESTIONS_KEPT)(lambda _: {})
        self._last: tuple[str, set[int]] = ("", set())

    def survey(self, session: Client, question: Question) -> Survey | None:
        """None if it cannot tell, and every table must be read."""
        moment = session.moment()
        tables, catalogs = self._tables, self._catalogs
        if not catalogs:
            tables = [table for table, _ in _tables(session)]
            catalogs = {node for (node,) in session.run(_CATALOGS)}
        if moment != self._last[0]:
            self._last = moment, self._written(catalogs | {table.node for table in tables})
        written = self._last[1]
        # A change of definition may change how any row reads, or which file holds it.
        if written & catalogs:
            return None
        locks = {oid for (oid,) in session.run(_LOCKED)}
        known = self._answers(question.select("", ""))
        free = {t: question.condition(t.place) for t in tables if t.oid not in locks}
        rows = {
            table: known[table.oid, condition]
            for table, condition in free.items()
            if table.node not in written and (table.oid, condition) in known
        }
        fresh = _ask(session, question, [table for table in free if table not in rows])
        # A transaction that ended meanwhile may show in some of the answers and not in others.
        if session.moment() != moment:
            return None
        self._tables, self._catalogs = tables, catalogs
        known |= {(t.oid, free[t]): answer for t, answer in fresh.items() if t.node not in written}
        return Survey(tables, [table for table in tables if table not in free], rows | fresh)


def survey(session: Client, memory: Memory | None, question: Question) -> Survey:
    if memory and (found := memory.survey(session, question)):
        return found
    sizes = dict(_tables(session))
    rows = _ask(session, question, [table for table, size in sizes.items() if size])
    return Survey([*sizes], [table for table, size in sizes.items() if size is None], rows)


def _tables(session: Client) -> list[tuple[Table, int | None]]:
    """Each with its size, unless it is locked."""
    return [
        (Table(oid, node, client.name(schema, name), place), size)
        for oid, node, schema, name, place, size in session.run(_TABLES)
    ]


def _ask(session: Client, question: Question, tables: list[Table]) -> dict[Table, list[Any]]:
    selects = [
        f"select {index}, {question.select(table.name, question.condition(table.place))}"
        for index, table in enumerate(tables)
    ]
    rows: defaultdict[int, list[Any]] = defaultdict(list)
    for index, *row in session.scan(selects):
        rows[index].append(row)
    return {table: rows[index] for index, table in enumerate(tables)}
