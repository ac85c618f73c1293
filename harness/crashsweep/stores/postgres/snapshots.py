"""A snapshot of Postgres: a template of each database, and what a template leaves behind."""

import secrets
from collections.abc import Iterable, Mapping
from typing import TypedDict

from crashsweep.stores.postgres import client, files
from crashsweep.stores.postgres.client import Client
from crashsweep.stores.postgres.files import Files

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


def application_databases(admin: Client, *, connectable: bool = False) -> list[str]:
    found = admin.run(
        "select datname from pg_database "
        "where datname not in ('postgres', 'template0', 'template1') "
        "and not starts_with(datname, :ours) and (datallowconn or not :only) order by 1",
        ours=_PREFIX,
        only=connectable,
    )
    return [name for (name,) in found]


def refill_script(session: Client) -> str:
    """SQL that puts back unlogged tables and sequences, which a crash empties in templates too."""
    unlogged = session.run("""
        select format('%I.%I', nspname, relname), relkind = 'S', (
            select string_agg(quote_ident(attname), ', ') from pg_attribute
            where attrelid = c.oid and attnum > 0 and not attisdropped and attgenerated = '')
        from pg_class c join pg_namespace n on n.oid = relnamespace
        where relpersistence = 'u' and relkind in ('r', 'S')
    """)
    steps = []
    for name, is_sequence, columns in unlogged:
        if is_sequence:
            read = f"select last_value, is_called from {name}"
            [(value, called)] = session.run(read)
            steps.append(f"select setval({client.quoted(name)}, {value}, {called})")
            continue
        read = f"select quote_literal(array_agg(t.*)::text) from only {name} t"
        [(rows,)] = session.run(read)
        if rows:
            steps.append(
                f"insert into {name} ({columns}) overriding system value select {columns} "
                f"from unnest({rows}::{name}[]) where not exists (select from only {name})"
            )
    # As a replica it fires no trigger and checks no foreign key.
    return ";".join(["set local session_replication_role = replica", *steps]) if steps else ""


def take(admin: Client, refills: Mapping[str, str]) -> Snapshot:
    databases = []
    for name in application_databases(admin):
        [(owner, grants, limit, connectable, is_template)] = admin.run(
            "select pg_get_userbyid(datdba), datacl::text, datconnlimit, datallowconn, "
            "datistemplate from pg_database where datname = :name",
            name=name,
        )
        template = _PREFIX + secrets.token_hex(6)
        _copy(admin, name, template, owner)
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
    settings = admin.run(
        "select datname, setrole, setconfig from pg_db_role_setting "
        "left join pg_database d on d.oid = setdatabase"
    )
    return Snapshot(databases=databases, roles=_roles(admin), settings=settings)


def discard(admin: Client, snapshot: Snapshot) -> None:
    for database in snapshot["databases"]:
        _drop(admin, database["template"])


def put_back(
    admin: Client, snapshot: Snapshot, every: Iterable[Snapshot], earlier: Mapping[str, Files]
) -> dict[str, Files]:
    """Gives the files of each database that can be followed. `earlier` is the last such answer."""
    admin.run(
        "update pg_database set datistemplate = false "
        "where datistemplate and datname not in ('template0', 'template1')"
    )
    followed = {
        database["name"]: old
        for database in snapshot["databases"]
        if (old := earlier.get(database["name"])) and _renew(admin, database, old)
    }
    for name in application_databases(admin):
        if name not in followed:
            _drop(admin, name)

    # A role that another snapshot knows may own things in that snapshot's templates.
    known = {role for other in every for role in other["roles"]}
    for role in set(_roles(admin)) - known:
        admin.run(f"drop owned by {client.name(role)}; drop role {client.name(role)}")

    # The catalogs take these values as they were read. ALTER would need each parsed and quoted.
    for database in snapshot["databases"]:
        name, template = database["name"], database["template"]
        if name not in followed:
            # Nobody can connect, and so write, before the files are followed.
            _copy(admin, template, name, database["owner"])
            if new := files.follow(admin, name, template):
                followed[name] = new
        admin.run(
            "update pg_database set datacl = cast(:grants as aclitem[]), "
            "datconnlimit = :connection_limit, datallowconn = :connectable, "
            "datistemplate = :is_template where datname = :name",
            **database,
        )
    admin.run("delete from pg_db_role_setting")
    for datname, oid, values in snapshot["settings"]:
        admin.run(
            "insert into pg_db_role_setting values "
            "(coalesce((select oid from pg_database where datname = :datname), 0), :oid, :values)",
            datname=datname,
            oid=oid,
            values=values,
        )
    return followed


def _renew(admin: Client, database: Database, old: Files) -> bool:
    """Make the database anew out of the files that it has, if those came from the same template."""
    name, template, spare = database["name"], database["template"], _PREFIX + "next"
    if (old.template, old.oid) != (template, files.oid_of(admin, name)):
        return False
    if not files.in_one_folder(admin):
        return False

    def create() -> int:
        _copy(admin, template, spare, database["owner"])
        return files.oid_of(admin, spare)

    old.renew(admin, create, lambda: _drop(admin, name))
    admin.run(f"alter database {client.name(spare)} rename to {client.name(name)}")
    return True


def _roles(admin: Client) -> list[str]:
    return [name for (name,) in admin.run("select rolname from pg_authid")]


def _copy(admin: Client, source: str, name: str, owner: str) -> None:
    # The default since 15 writes every page to the WAL as well.
    strategy = "strategy file_copy" if admin.version >= 150000 else ""
    admin.run(
        f"create database {client.name(name)} template {client.name(source)} "
        f"owner {client.name(owner)} allow_connections false {strategy}"
    )


def _drop(admin: Client, name: str) -> None:
    admin.run(f"drop database {client.name(name)} with (force)")
