"""A snapshot of Postgres: a template of each database, and what a template leaves behind."""

import secrets
from collections.abc import Iterable, Mapping
from typing import TypedDict

from psycopg.sql import SQL, Identifier, Literal

from crashsweep.stores.postgres.reads import Connection

_PREFIX = "crashsweep_snapshot_"


class Database(TypedDict):
    name: str
    template: str
    owner: str
    grants: str | None
    connection_limit: int
    connectable: bool
    is_template: bool
    refill: str


class Snapshot(TypedDict):
    databases: list[Database]
    roles: list[str]
    # What ALTER DATABASE and ALTER ROLE have set, as (database, role's oid, settings).
    settings: list[tuple[str | None, int, list[str]]]


def application_databases(admin: Connection, *, connectable: bool = False) -> list[str]:
    found = admin.execute(
        "select datname from pg_database "
        "where datname not in ('postgres', 'template0', 'template1') "
        "and not starts_with(datname, %s) and (datallowconn or not %s) order by 1",
        [_PREFIX, connectable],
    )
    return [name for (name,) in found]


def refill_script(session: Connection) -> str:
    """SQL that puts back unlogged tables and sequences, which a crash empties in templates too."""
    unlogged = session.execute("""
        select format('%I.%I', nspname, relname), relkind = 'S', (
            select string_agg(quote_ident(attname), ', ') from pg_attribute
            where attrelid = c.oid and attnum > 0 and not attisdropped and attgenerated = '')
        from pg_class c join pg_namespace n on n.oid = relnamespace
        where relpersistence = 'u' and relkind in ('r', 'S')
    """).fetchall()
    steps = []
    for name, is_sequence, columns in unlogged:
        if is_sequence:
            read = f"select last_value, is_called from {name}"
            [(value, called)] = session.execute(read.encode())
            steps.append(f"select setval({Literal(name).as_string(session)}, {value}, {called})")
            continue
        read = f"select quote_literal(array_agg(t.*)::text) from only {name} t"
        [(rows,)] = session.execute(read.encode())
        if rows:
            steps.append(
                f"insert into {name} ({columns}) overriding system value select {columns} "
                f"from unnest({rows}::{name}[]) where not exists (select from only {name})"
            )
    # As a replica it fires no trigger and checks no foreign key.
    return ";".join(["set local session_replication_role = replica", *steps]) if steps else ""


def take(admin: Connection, refills: Mapping[str, str]) -> Snapshot:
    databases = []
    for name in application_databases(admin):
        [(owner, grants, limit, connectable, is_template)] = admin.execute(
            "select pg_get_userbyid(datdba), datacl::text, datconnlimit, datallowconn, "
            "datistemplate from pg_database where datname = %s",
            [name],
        )
        template = _PREFIX + secrets.token_hex(6)
        _copy(admin, name, template, owner, connectable=False)
        databases.append(
            Database(
                name=name,
                template=template,
                owner=owner,
                grants=grants,
                connection_limit=limit,
                connectable=connectable,
                is_template=is_template,
                refill=refills.get(name, ""),
            )
        )
    settings = admin.execute(
        "select datname, setrole, setconfig from pg_db_role_setting "
        "left join pg_database d on d.oid = setdatabase"
    )
    return Snapshot(databases=databases, roles=_roles(admin), settings=settings.fetchall())


def discard(admin: Connection, snapshot: Snapshot) -> None:
    for database in snapshot["databases"]:
        _drop(admin, database["template"])


def put_back(admin: Connection, snapshot: Snapshot, every: Iterable[Snapshot]) -> None:
    admin.execute(
        "update pg_database set datistemplate = false "
        "where datistemplate and datname not in ('template0', 'template1')"
    )
    for name in application_databases(admin):
        _drop(admin, name)

    # A role that another snapshot knows may own things in that snapshot's templates.
    known = {role for other in every for role in other["roles"]}
    for role in set(_roles(admin)) - known:
        admin.execute(SQL("drop owned by {0}; drop role {0}").format(Identifier(role)))

    # The catalogs take these values as they were read. ALTER would need each parsed and quoted.
    for database in snapshot["databases"]:
        _copy(admin, database["template"], database["name"], database["owner"], connectable=True)
        admin.execute(
            "update pg_database set datacl = %(grants)s::aclitem[], "
            "datconnlimit = %(connection_limit)s, datallowconn = %(connectable)s, "
            "datistemplate = %(is_template)s where datname = %(name)s",
            database,
        )
    admin.execute("delete from pg_db_role_setting")
    for setting in snapshot["settings"]:
        admin.execute(
            "insert into pg_db_role_setting values "
            "(coalesce((select oid from pg_database where datname = %s), 0), %s::oid, %s::text[])",
            setting,
        )


def _roles(admin: Connection) -> list[str]:
    return [name for (name,) in admin.execute("select rolname from pg_authid")]


def _copy(admin: Connection, source: str, name: str, owner: str, *, connectable: bool) -> None:
    # The default since 15 writes every page to the WAL as well.
    strategy = SQL("strategy file_copy" if admin.info.server_version >= 150000 else "")
    admin.execute(
        SQL("create database {} template {} owner {} allow_connections {} {}").format(
            Identifier(name), Identifier(source), Identifier(owner), connectable, strategy
        )
    )


def _drop(admin: Connection, name: str) -> None:
    admin.execute(SQL("drop database {} with (force)").format(Identifier(name)))
