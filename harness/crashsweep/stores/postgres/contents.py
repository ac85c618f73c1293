"""Reading what a Postgres database holds, table by table."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from crashsweep.model.thresholds import MAX_ROWS
from crashsweep.stores.base import Stored
from crashsweep.stores.postgres.client import Client
from crashsweep.stores.postgres.reads import from_hex, is_big, reading, worth_reading
from crashsweep.stores.postgres.tables import Memory, Question, survey

_STAMP = (
    "count(*), coalesce(sum(xmin::text::bigint) filter (where {1}), 0)::bigint, "
    "coalesce(max(xmin::text::bigint) filter (where {1}), 0) from only {0}"
)
_ROWS = "select to_jsonb(t.*) from only {} t where {} limit {}"
_SERIAL = """
    select attname::text from pg_attribute
    left join pg_attrdef on adrelid = attrelid and adnum = attnum
    where attrelid = cast(:table as regclass)
    and (attidentity <> '' or pg_get_expr(adbin, adrelid) like 'nextval(%')
"""
_ADVISORY = """
    select classid::bigint, objid::bigint, mode from pg_locks where locktype = 'advisory'
    and granted and database = (select oid from pg_database where datname = current_database())
    order by 1, 2
"""


def read(
    session: Client, memory: Memory | None, prefix: str, start: Mapping[str, Stored]
) -> dict[str, Stored]:
    """Each table, under its name with that prefix, and the advisory locks that are held."""
    question = Question(_STAMP.format, lambda place: worth_reading(start.get(prefix + place)))
    with reading(session, lock_seconds=0.2):
        seen = survey(session, memory, question)
        stamps: defaultdict[str, tuple[int, ...]] = defaultdict(lambda: (0, 0, 0))
        for table, [(count, total, newest)] in seen.rows.items():
            earlier = stamps[table.place]
            stamps[table.place] = (earlier[0] + count, earlier[1] + total, max(earlier[2], newest))
        parts: defaultdict[str, list[str]] = defaultdict(list)
        for table in seen.tables:
            parts[table.place].append(table.name)
        locked = {table.place for table in seen.locked}
        found = {
            prefix + place: Stored([], whole=False)
            if place in locked
            else _table(session, names, stamps[place], start.get(prefix + place))
            for place, names in parts.items()
        }
        if held := session.run(_ADVISORY):
            rows = [{"lock": list(lock)} for lock in held]
            found[f"{prefix}(advisory locks)"] = Stored(rows, fleeting=True)
    return found


def _table(
    session: Client,
    parts: list[str],
    stamp: tuple[int, ...],
    start: Stored | None,
) -> Stored:
    if start and is_big(start):
        stamp = stamp[0], stamp[1] + start.stamp[1], max(stamp[2], start.stamp[2])
    if start and start.stamp == stamp:
        return start
    if start is None:
        serial = session.run(_SERIAL, table=parts[0])
        start = Stored([], tuple(name for (name,) in serial), stamp=stamp)
    rows = [
        {name: from_hex(value) if isinstance(value, str) else value for name, value in row.items()}
        for part in (parts if stamp[0] else ())
        for (row,) in session.run(_ROWS.format(part, worth_reading(start), MAX_ROWS + 1))
    ]
    whole = len(rows) <= MAX_ROWS
    counted = [{"count(*)": stamp[0]}] if is_big(start) or not whole else []
    return replace(start, rows=counted + (rows if whole else []), whole=whole, stamp=stamp)
