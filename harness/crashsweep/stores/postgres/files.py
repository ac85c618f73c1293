"""A copy of a template, known by its files: which of them were written, and putting those back.

Each file of the copy is dated long ago. Whatever makes a write, it is then in a dirty buffer or
has given its file a later date. Seeing that flushes nothing, so a crash loses what it would have.
"""

import shlex
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from pg8000.exceptions import DatabaseError

from crashsweep.stores.postgres import client
from crashsweep.stores.postgres.client import Client

# A database that is not this many times the size of an empty one is as soon copied and read whole.
LARGE = 1.25
_BACKDATE = "TZ=UTC0 touch -c -t 200001010000"
_BACKDATED = "(pg_stat_file(:folder || '/' || name, true)).modification = '2000-01-01 00:00+00'"
_ASIDE = "crashsweep_aside"
_NAMES_AT_ONCE = 1000
# It belongs to one session of the server's own database, so nothing is installed.
_BUFFERS = """
    create or replace function pg_temp.buffers(
        out id int, out node oid, out space oid, out database oid, out fork int2, out block int8,
        out dirty bool, out uses int2, out pins int
    ) returns setof record language c as '$libdir/pg_buffercache', 'pg_buffercache_pages'
"""
_DIRTY = "select distinct node from pg_temp.buffers() where dirty and database = :oid and fork = 0"
# A relation of over 1 GB goes on in files named `node.1` and so forth.
_UNWRITTEN = f"""
    select string_agg(node, ' ') from (
        select node from pg_ls_dir(:folder, true, false) name, split_part(name, '.', 1) node
        where node in (select unnest(string_to_array(:nodes, ' ')))
        group by node having bool_and(({_BACKDATED}) is true)
    ) unwritten
"""
_DIFFERING = f"""
    select name, ours.name is not null, theirs.name is not null
    from pg_ls_dir(:folder) ours (name) full join pg_ls_dir(:source) theirs (name) using (name)
    where ours.name is null or theirs.name is null or ({_BACKDATED}) is not true
"""


@dataclass
class Files:
    template: str
    # The oid of the copy, which is also the name of its folder.
    oid: int

    def written(self, admin: Client, nodes: Collection[int]) -> set[int]:
        """Those of the relations, by filenode, that may not be as they are in the template."""
        try:
            # Buffers first: one becomes clean only once its file has been written.
            dirty = {node for (node,) in admin.run(_DIRTY, oid=self.oid)}
            asked = " ".join(map(str, nodes))
            [(same,)] = admin.run(_UNWRITTEN, folder=f"base/{self.oid}", nodes=asked)
        except DatabaseError:
            return set(nodes)
        return set(nodes) - (set(map(int, (same or "").split())) - dirty)

    def renew(self, admin: Client, create: Callable[[], int], drop: Callable[[], None]) -> None:
        """Move the files to a database that `create` makes, and put back those that were written.

        Only DROP DATABASE makes the server forget a database's buffers, so there must be a new one.
        """
        source = f"base/{oid_of(admin, self.template)}"
        # With no folder to copy, the new database is only its entries in the shared catalogs.
        _shell(admin, [f"mv {source} {_ASIDE}"])
        # That takes a checkpoint, of unlogged tables too, so no buffer needs the old folder.
        new = create()
        folder = f"base/{new}"
        _shell(
            admin, [f"mv {_ASIDE} {source}", f"test ! -e {folder}", f"mv base/{self.oid} {folder}"]
        )
        self.oid = new
        # Only after this can no process of the server write to the files.
        drop()
        differing = admin.run(_DIFFERING, folder=folder, source=source)
        extra = [name for name, _, theirs in differing if not theirs]
        wanted = [name for name, _, theirs in differing if theirs]
        steps = [
            f"cd {source}",
            *_each(f"cp {{}} ../{new}", wanted),
            f"cd ../{new}",
            *_each("rm {}", extra),
            *_each(f"{_BACKDATE} {{}}", wanted),
        ]
        _shell(admin, steps)
        # The app may have ended the session that had it.
        admin.run(_BUFFERS)


def follow(admin: Client, database: str, template: str) -> Files | None:
    """For a copy that has had no session yet. None if it is small, or the host lacks the means."""
    if not (is_large(admin, database) and in_one_folder(admin)):
        return None
    oid = oid_of(admin, database)
    tools = [f"command -v {tool} >/dev/null" for tool in ("mv", "cp", "rm")]
    try:
        admin.run(_BUFFERS)
        _shell(admin, [*tools, f"find base/{oid} -type f -exec env {_BACKDATE} {{}} +"])
    except DatabaseError:
        return None
    return Files(template, oid)


def is_large(admin: Client, database: str) -> bool:
    sizes = "select pg_database_size(cast(:name as name)), pg_database_size('template0')"
    [(size, empty)] = admin.run(sizes, name=database)
    return bool(size > LARGE * empty)


def in_one_folder(admin: Client) -> bool:
    return not admin.run("select 1 from pg_tablespace where spcname !~ '^pg_(default|global)$'")


def oid_of(admin: Client, database: str) -> int:
    """0 if there is no such database."""
    found = admin.run("select oid from pg_database where datname = :name", name=database)
    return int(found[0][0]) if found else 0


def settle(session: Client) -> None:
    """Read every row. The first reader of a row marks it as committed, which looks like a write."""
    names = session.run(
        "select oid::regclass::text from pg_class where relkind = 'r' and relpersistence <> 't'"
    )
    session.run("set enable_indexonlyscan = off")
    for (name,) in names:
        session.run(f"select count(*) from only {name}")
    session.run("reset enable_indexonlyscan")


def _each(command: str, names: Sequence[str]) -> Iterator[str]:
    for at in range(0, len(names), _NAMES_AT_ONCE):
        yield command.format(shlex.join(names[at : at + _NAMES_AT_ONCE]))


def _shell(admin: Client, steps: Sequence[str]) -> None:
    """The server runs them, in its data folder and as its own user, whatever its host is."""
    lines = ", ".join(f"({client.quoted(step)})" for step in steps)
    admin.run(f"copy (values {lines}) to program '/bin/sh -e'")
