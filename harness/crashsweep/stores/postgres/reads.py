"""Looking into a Postgres database without disturbing the worker that uses it."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import psycopg
from psycopg.sql import SQL, Identifier, Literal

from crashsweep.model.errors import UsageError
from crashsweep.model.packing import MAGIC, MAGIC_IN_BASE64, in_base64, inflated, unpacked
from crashsweep.model.target import Rows
from crashsweep.stores.values import plain, text_of

Connection = psycopg.Connection[tuple[Any, ...]]

QUERY_SECONDS = 10.0
# Stands for the rows of a table that cannot be read now, so that nobody takes them for gone.
LOCKED = "(the table is locked)"

# A partition goes by its root's name. spatial_ref_sys is PostGIS's 8,500 rows of constants.
TABLES = """
    with locked as materialized (
        select relation from pg_locks
        where mode = 'AccessExclusiveLock' and relation is not null
        and database = (select oid from pg_database where datname = current_database())
    )
    select n.nspname, c.relname,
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
_ROWS = SQL(
    "select {0}, to_jsonb(t.*)::text, (t.*)::text like any ({2}::text[]) from only {1} t "
    "where (t.*)::text like any ({2}::text[]) or (t.*)::text ~ {3}"
)
# A row that may hold compressed data, which only we can look into.
_IN_BYTEA = "|".join(magic.hex() for magic in (*MAGIC, *map(str.encode, MAGIC_IN_BASE64)))
_PACKED = rf"\\x({_IN_BYTEA})|\m({'|'.join(MAGIC_IN_BASE64)})[\w+/-]{{12}}"
_BYTEA = re.compile(r"\\+x((?:[0-9a-f]{2})+)")


def query(session: Connection, text: str) -> Rows:
    try:
        with reading(session, lock_seconds=QUERY_SECONDS / 2), session.cursor() as cursor:
            # Streaming uses the extended protocol, which takes one statement only: no COMMIT can
            # end the read-only transaction ahead of a write.
            return [plain(row) for row in cursor.stream(text.encode())]
    except psycopg.errors.LockNotAvailable:
        raise
    except psycopg.errors.QueryCanceled as error:
        raise UsageError(f"the query {text!r} took over {QUERY_SECONDS:g} s") from error
    except psycopg.Error as error:
        if session.closed:
            raise
        reason = error.diag.message_primary or error
        raise UsageError(f"the query {text!r} failed: {reason}") from error


def traces(session: Connection, ids: Sequence[str]) -> list[tuple[str, str]]:
    # A row's text shows bytea as hex.
    plainly = [spelling for id_ in ids for spelling in (id_, *in_base64(id_))]
    spellings = [*plainly, *(spelling.encode().hex() for spelling in plainly)]
    patterns = Literal([f"%{_escape_like(spelling)}%" for spelling in spellings])
    with reading(session, lock_seconds=0.2):
        tables = session.execute(TABLES).fetchall()
        found = [(place, LOCKED) for _, _, place, size in tables if size is None]
        searches = [
            _ROWS.format(place, Identifier(schema, table), patterns, _PACKED)
            for schema, table, place, size in tables
            if size
        ]
        if searches:
            rows = session.execute(SQL(" union all ").join(searches))
            found += [(place, row) for place, row, sure in rows if sure or _holds(row, ids)]
    return found


def from_hex(text: str) -> str:
    """The text with each bytea in it spelt out."""
    return _BYTEA.sub(lambda found: text_of(inflated(bytes.fromhex(found[1]))), text)


def _holds(row: str, ids: Sequence[str]) -> bool:
    text = unpacked(from_hex(row))
    return any(id_ in text for id_ in ids)


@contextlib.contextmanager
def reading(session: Connection, lock_seconds: float) -> Iterator[None]:
    # Read committed takes no predicate locks, which could fail a worker's serializable commit.
    session.execute(
        SQL(
            "begin isolation level read committed, read only; set local timezone = 'UTC';"
            "set local bytea_output = hex; set local statement_timeout = {};"
            "set local lock_timeout = {}"
        ).format(round(QUERY_SECONDS * 1000), round(lock_seconds * 1000))
    )
    try:
        yield
    finally:
        if not session.closed:
            session.execute("rollback")


def _escape_like(text: str) -> str:
    return text.replace("\\", "\\\\").replace("%", r"\%").replace("_", r"\_")
