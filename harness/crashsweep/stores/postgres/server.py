"""Postgres as a `StoreServer`, on any host."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from pg8000.exceptions import Error

from crashsweep.hosting.host import Host, patiently
from crashsweep.model.errors import UsageError
from crashsweep.model.target import Rows, Service
from crashsweep.stores.base import Stored
from crashsweep.stores.hosted import HostedServer
from crashsweep.stores.postgres import client, contents, files, reads, snapshots
from crashsweep.stores.postgres.client import Client
from crashsweep.stores.postgres.files import Files
from crashsweep.stores.postgres.framer import PostgresFramer
from crashsweep.stores.postgres.program import DATABASE, USER
from crashsweep.stores.postgres.snapshots import Snapshot
from crashsweep.stores.postgres.standby import STANDBY
from crashsweep.stores.postgres.tables import Memory
from crashsweep.stores.sql import Sql
from crashsweep.wire.dialect import Dialect

_ADMIN = "postgres"
# The names of what drivers send by themselves.
_CHATTER = (
    r"(DISCARD|DEALLOCATE|FETCH|CLOSE) .*"
    r"|SELECT (set_config|current_\w+|version|to_regtype"
    r"|pg_(catalog|type|range|enum|class|attribute|namespace|settings|extension))"
)
_DEFAULTS = {
    "max_connections": "500",
    "shared_buffers": "32MB",
    "timezone": "UTC",
    "log_timezone": "UTC",
    "lc_messages": "C",
    # A commit is still written before it is acknowledged, and SIGKILL spares the page cache.
    "fsync": "off",
    "synchronous_commit": "on",
    "wal_init_zero": "off",
    "min_wal_size": "2MB",
    # Files in the data folder, where POSIX shared memory would outlive a SIGKILL.
    "dynamic_shared_memory_type": "mmap",
    # A crash that no fault caused must be seen.
    "restart_after_crash": "off",
    # Every process and every timer is one more thing for the virtual clock to wait for.
    "autovacuum": "off",
    "max_logical_replication_workers": "0",
    "max_parallel_workers": "0",
    "max_parallel_workers_per_gather": "0",
    "max_parallel_maintenance_workers": "0",
    "jit": "off",
    "bgwriter_delay": "10s",
    "bgwriter_lru_maxpages": "0",
    "wal_writer_delay": "10s",
    "checkpoint_timeout": "1d",
    # A checkpoint that paces itself sleeps, and a restore would queue behind it.
    "checkpoint_completion_target": "0",
    "log_checkpoints": "off",
}
# Our own sessions are exempt from the user's timeouts, and from `refuse_writes`.
_EXEMPT = """
    select set_config(name, '0', false) from unnest(array[
        'statement_timeout', 'lock_timeout', 'transaction_timeout', 'idle_session_timeout',
        'idle_in_transaction_session_timeout', 'default_transaction_read_only'
    ]) name where current_setting(name, true) is not null
"""


class PostgresServer(HostedServer):
    title, error = "Postgres", Error

    def __init__(self, service: Service, host: Host) -> None:
        super().__init__(service, host)
        self._sessions: dict[str, Client] = {}
        self._snapshots: dict[str, Snapshot] = {}
        # By database, as the last restore left it; and by template.
        self._files: dict[str, Files] = {}
        self._memories: dict[str, Memory] = {}
        self._refusing = False
        self._database = service.login.get("name", DATABASE)
        if self._database in (_ADMIN, "template0", "template1"):
            raise UsageError(
                f"service.{service.name}.database: {self._database!r} is the server's own, and "
                "cannot be put back between trials; give the app another"
            )

    def start(self, seed: Path | None = None) -> None:
        with self._guard("start"):
            self.host.fill(seed / "data" if seed else None)
            self._boot()
            if seed:
                self._snapshots = json.loads((seed / "snapshots.json").read_text())
            else:
                if (user := self._service.login.get("user", USER)) != USER:
                    self._session().run(f"create role {client.name(user)} superuser login")
                self._session().run(f"create database {client.name(self._database)}")

    def export(self, seed: Path) -> None:
        with self._guard("export its data"):
            seed.mkdir(parents=True, exist_ok=True)
            # With no client and nothing left to write, the files hold still while they are copied.
            self._drop_clients()
            self._session().run("checkpoint")
            self.host.save(seed / "data")
            (seed / "snapshots.json").write_text(json.dumps(self._snapshots))

    def dialect(self) -> Dialect:
        return Dialect(PostgresFramer, Sql("postgres", _CHATTER).describe, STANDBY)

    def now(self) -> float:
        with self._guard("tell the time"):
            clock = "select extract(epoch from clock_timestamp())::float8"
            return float(self._session().run(clock)[0][0])

    def snapshot(self, name: str) -> None:
        with self._guard("take a snapshot"):
            self._drop_clients()
            refills = {
                database: snapshots.refill_script(self._session(database))
                for database in self._databases()
            }
            for database in refills:
                if files.is_large(self._session(), database):
                    files.settle(self._session(database))
            self._drop_clients()
            replaced = self._snapshots.get(name)
            self._snapshots[name] = snapshots.take(self._session(), refills)
            if replaced:
                snapshots.discard(self._session(), replaced)

    def restore(self, name: str) -> None:
        snapshot = self._snapshots[name]
        self.recover()
        if self._refusing:
            self.refuse_writes(False)
        with self._guard("restore a snapshot"):
            self._drop_clients()
            # A restore that fails halfway leaves nothing to rely on.
            earlier, self._files = self._files, {}
            self._files = snapshots.put_back(
                self._session(), snapshot, self._snapshots.values(), earlier
            )
            for database in snapshot["databases"]:
                if database["refill"]:
                    self._session(database["name"]).run(database["refill"])

    def refuse_writes(self, refuse: bool) -> None:
        wanted = "on" if refuse else "off"
        self._refusing = True
        with self._guard("change default_transaction_read_only"):
            self._session().run(f"alter system set default_transaction_read_only = {wanted}")
            self._session().run("select pg_reload_conf()")
            # The postmaster signals every old session before it forks one with the new value.
            for _ in patiently("Postgres to reload its settings"):
                with contextlib.closing(self._connect(_ADMIN)) as fresh:
                    shown = fresh.run(
                        "select setting = :to or source <> 'configuration file' and source <> "
                        "'default' from pg_settings where name = 'default_transaction_read_only'",
                        to=wanted,
                    )
                    if shown[0][0]:
                        break
        self._refusing = refuse

    def query(self, text: str) -> Rows:
        with self._guard(f"answer {text!r}"):
            return reads.query(self._session(self._database), text)

    def traces(self, ids: Sequence[str], start: Mapping[str, Stored]) -> list[tuple[str, str]]:
        if not ids:
            return []
        with self._guard("search its tables"):
            return sorted(
                trace
                for name in self._databases()
                for trace in reads.traces(
                    self._session(name), self._memory(name), ids, self._prefix(name), start
                )
            )

    def contents(self, start: Mapping[str, Stored]) -> dict[str, Stored]:
        found: dict[str, Stored] = {}
        with self._guard("read its tables"):
            for name in self._databases():
                session, memory = self._session(name), self._memory(name)
                found |= contents.read(session, memory, self._prefix(name), start)
        return found

    def _memory(self, database: str) -> Memory | None:
        """None unless that name still stands for the copy that the last restore made."""
        copy = self._files.get(database)
        if copy is None or copy.oid != files.oid_of(self._session(), database):
            return None
        if copy.template not in self._memories:
            self._memories[copy.template] = Memory(
                lambda nodes: self._files[database].written(self._session(), nodes)
            )
        return self._memories[copy.template]

    def _prefix(self, database: str) -> str:
        return "" if database == self._database else f"{database}/"

    def _arguments(self) -> list[str]:
        fixed = {
            "listen_addresses": self.host.interface,
            "port": str(self.host.address[1]),
            "unix_socket_directories": "",
            "data_directory": self.host.data,
            "cluster_name": self._identity,
        }
        settings = self._settings(_DEFAULTS, fixed)
        flags = (part for name, value in settings.items() for part in ("-c", f"{name}={value}"))
        return ["-D", self.host.data, *flags]

    def _answers(self) -> bool:
        with contextlib.suppress(Error, OSError):
            if self._session().run("show cluster_name") == [[self._identity]]:
                return True
        self._hang_up()
        return False

    def _connect(self, database: str) -> Client:
        return Client(self.host.address[1], database)

    def _session(self, database: str = _ADMIN) -> Client:
        """A kept connection. It holds no lock and no snapshot between calls."""
        session = self._sessions.get(database)
        if session is None or session.ended:
            if session:
                session.close()
            session = self._sessions[database] = self._connect(database)
            session.run(_EXEMPT)
        return session

    def _hang_up(self) -> None:
        # Recovery empties the unlogged tables of templates too.
        self._files, self._memories = {}, {}
        while self._sessions:
            self._sessions.popitem()[1].close()

    def _databases(self) -> list[str]:
        return snapshots.application_databases(self._session(), connectable=True)

    def _drop_clients(self) -> None:
        """End every other session and see it gone: CREATE and DROP DATABASE would sleep on it."""
        admin = self._session()
        others = admin.run(
            "select pid from pg_stat_activity "
            "where backend_type = 'client backend' and pid <> pg_backend_pid()"
        )
        pids = [pid for (pid,) in others]
        for database in self._sessions.keys() - {_ADMIN}:
            self._sessions.pop(database).close()
        # A session leaves pg_stat_activity before it leaves the list that those commands check.
        # pg_terminate_backend looks in that list, and answers false once it has left.
        terminate = (
            "select pid from unnest(cast(:pids as int[])) pid where pg_terminate_backend(pid)"
        )
        for _ in patiently("Postgres's sessions to end"):
            if not (pids := [pid for (pid,) in admin.run(terminate, pids=pids)]):
                return
