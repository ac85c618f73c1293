"""Looking into a Postgres database without disturbing the worker that uses it."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence

from pg8000.exceptions import DatabaseError

from crashsweep.model.errors import UsageError
from crashsweep.model.packing import MAGIC, MAGIC_IN_BASE64, in_base64, inflated, unpacked
from crashsweep.model.target import Rows
from crashsweep.model.thresholds import MAX_ROWS
from crashsweep.stores.base import Stored
from crashsweep.stores.postgres import client
from crashsweep.stores.postgres.client import Client
from crashsweep.stores.postgres.tables import Memory, Question, survey
from crashsweep.stores.values import plain, text_of

_LOCK_NOT_AVAILABLE, _CANCELED = "55P03", "57014"

QUERY_SECONDS = 10.0
# Stands for the rows of a table that cannot be read now, so that nobody takes them for gone.
LOCKED = "(the table is locked)"

_ROWS = (
    "to_jsonb(t.*)::text, (t.*)::text like any (array[{2}]) from only {0} t "
    "where {1} and ((t.*)::text like any (array[{2}]) or (t.*)::text ~ {3})"
)
# A row that may hold compressed data, which only we can look into.
_IN_BYTEA = "|".join(magic.hex() for magic in (*MAGIC, *map(str.encode, MAGIC_IN_BASE64)))
_PACKED = rf"\\x({_IN_BYTEA})|\m({'|'.join(MAGIC_IN_BASE64)})[\w+/-]{{12}}"
_BYTEA = re.compile(r"\\+x((?:[0-9a-f]{2})+)")


def query(session: Client, text: str) -> Rows:
    try:
        with reading(session, lock_seconds=QUERY_SECONDS / 2):
            # With one statement only, no COMMIT can end the read-only transaction ahead of a write.
            return [plain(row) for row in session.run_one(text)]
    except DatabaseError as error:
        state, reason = client.complaint(error)
        if state == _LOCK_NOT_AVAILABLE or session.ended:
            raise
        how = f"took over {QUERY_SECONDS:g} s" if state == _CANCELED else f"failed: {reason}"
        raise UsageError(f"the query {text!r} {how}") from error


def is_big(start: Stored | None) -> bool:
    return start is not None and start.stamp[0] > MAX_ROWS


def worth_reading(start: Stored | None) -> str:
    """A condition. Of a big table, only the rows that have been written since the start meet it."""
    return f"age(xmin) < age('{start.stamp[2]}'::xid)" if start and is_big(start) else "true"


def traces(
    session: Client,
    memory: Memory | None,
    ids: Sequence[str],
    prefix: str,
    start: Mapping[str, Stored],
) -> list[tuple[str, str]]:
    # A row's text shows bytea as hex.
    plainly = [spelling for id_ in ids for spelling in (id_, *in_base64(id_))]
    spellings = [*plainly, *(spelling.encode().hex() for spelling in plainly)]
    patterns = ", ".join(client.quoted(f"%{_escape_like(each)}%") for each in spellings)
    packed = client.quoted(_PACKED)
    question = Question(
        lambda table, condition: _ROWS.format(table, condition, patterns, packed),
        lambda place: worth_reading(start.get(prefix + place)),
    )
    with reading(session, lock_seconds=0.2):
        found = survey(session, memory, question)
    return [(prefix + table.place, LOCKED) for table in found.locked] + [
        (prefix + table.place, row)
        for table, rows in found.rows.items()
        for row, sure in rows
        if sure or _holds(row, ids)
    ]


def from_hex(text: str) -> str:
    """The text with each bytea in it spelt out."""
    return _BYTEA.sub(lambda found: text_of(inflated(bytes.fromhex(found[1]))), text)


def _holds(row: str, ids: Sequence[str]) -> bool:
    text = unpacked(from_hex(row))
    return any(id_ in text for id_ in ids)


@contextlib.contextmanager
def reading(session: Client, lock_seconds: float) -> Iterator[None]:
    # Read committed takes no predicate locks, which could fail a worker's serializable commit.
    session.run(
        "begin isolation level read committed, read only; set local timezone = 'UTC';"
        f"set local bytea_output = hex; set local statement_timeout = {QUERY_SECONDS * 1000:.0f};"
        f"set local lock_timeout = {lock_seconds * 1000:.0f}"
    )
    try:
        yield
    finally:
        if not session.ended:
            session.run("rollback")


def _escape_like(text: str) -> str:
    return text.replace("\\", "\\\\").replace("%", r"\%").replace("_", r"\_")
