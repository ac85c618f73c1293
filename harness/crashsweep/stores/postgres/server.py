"""Postgres as a `StoreServer`, on any host."""

import contextlib
import json
import select
from collections.abc import Mapping, Sequence
from pathlib import Path

import psycopg

from crashsweep.hosting.host import Host, patiently
from crashsweep.model.target import Rows, Service
from crashsweep.stores.base import Stored
from crashsweep.stores.hosted import HostedServer
from crashsweep.stores.postgres import contents, reads, snapshots
from crashsweep.stores.postgres.framer import PostgresFramer
from crashsweep.stores.postgres.program import DATABASE, PASSWORD, USER
from crashsweep.stores.postgres.reads import Connection
from crashsweep.stores.postgres.snapshots import Snapshot
from crashsweep.stores.postgres.standby import STANDBY
from crashsweep.stores.sql import Sql
from crashsweep.system.sockets import LOOPBACK
from crashsweep.wire.dialect import Dialect

_ADMIN = "postgres"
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
_OPTIONS = "-c client_min_messages=error -c role=none -c datestyle=ISO -c statement_timeout=0"
# Our own sessions are exempt from the user's timeouts, and from `refuse_writes`.
_EXEMPT = """
    select set_config(name, '0', false) from unnest(array[
        'statement_timeout', 'lock_timeout', 'transaction_timeout', 'idle_session_timeout',
        'idle_in_transaction_session_timeout', 'default_transaction_read_only'
    ]) name where current_setting(name, true) is not null
"""


class PostgresServer(HostedServer):
    title, error = "Postgres", psycopg.Error

    def __init__(self, service: Service, host: Host) -> None:
        super().__init__(service, host)
        self._sessions: dict[str, Connection] = {}
        self._snapshots: dict[str, Snapshot] = {}
        self._refusing = False

    def start(self, seed: Path | None = None) -> None:
        with self._guard("start"):
            self.host.fill(seed / "data" if seed else None)
            self._boot()
            if seed:
                self._snapshots = json.loads((seed / "snapshots.json").read_text())
            else:
                self._session().execute(f"create database {DATABASE}")

    def export(self, seed: Path) -> None:
        with self._guard("export its data"):
            seed.mkdir(parents=True, exist_ok=True)
            # With no client and nothing left to write, the files hold still while they are copied.
            self._drop_clients()
            self._session().execute("checkpoint")
            self.host.save(seed / "data")
            (seed / "snapshots.json").write_text(json.dumps(self._snapshots))

    def dialect(self) -> Dialect:
        return Dialect(PostgresFramer, Sql("postgres").describe, STANDBY)

    def now(self) -> float:
        with self._guard("tell the time"):
            clock = "select extract(epoch from clock_timestamp())::float8"
            return float(self._session().execute(clock).fetchall()[0][0])

    def snapshot(self, name: str) -> None:
        with self._guard("take a snapshot"):
            self._drop_clients()
            refills = {
                database: snapshots.refill_script(self._session(database))
                for database in self._databases()
            }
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
            snapshots.put_back(self._session(), snapshot, self._snapshots.values())
            for database in snapshot["databases"]:
                if database["refill"]:
                    self._session(database["name"]).execute(database["refill"].encode())

    def refuse_writes(self, refuse: bool) -> None:
        wanted = "on" if refuse else "off"
        self._refusing = True
        with self._guard("change default_transaction_read_only"):
            self._session().execute(f"alter system set default_transaction_read_only = {wanted}")
            self._session().execute("select pg_reload_conf()")
            # The postmaster signals every old session before it forks one with the new value.
            for _ in patiently("Postgres to reload its settings"):
                with self._connect(_ADMIN) as fresh:
                    shown = fresh.execute(
                        "select setting = %s or source <> 'configuration file' and source <> "
                        "'default' from pg_settings where name = 'default_transaction_read_only'",
                        [wanted],
                    )
                    if shown.fetchall()[0][0]:
                        break
        self._refusing = refuse

    def query(self, text: str) -> Rows:
        with self._guard(f"answer {text!r}"):
            return reads.query(self._session(DATABASE), text)

    def traces(self, ids: Sequence[str]) -> list[tuple[str, str]]:
        if not ids:
            return []
        with self._guard("search its tables"):
            return sorted(
                (table if database == DATABASE else f"{database}/{table}", row)
                for database in self._databases()
                for table, row in reads.traces(self._session(database), ids)
            )

    def contents(self, start: Mapping[str, Stored]) -> dict[str, Stored]:
        found: dict[str, Stored] = {}
        with self._guard("read its tables"):
            for database in self._databases():
                prefix = "" if database == DATABASE else f"{database}/"
                found |= contents.read(self._session(database), prefix, start)
        return found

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
        with contextlib.suppress(psycopg.Error):
            if self._session().execute("show cluster_name").fetchall() == [(self._identity,)]:
                return True
        self._hang_up()
        return False

    def _connect(self, database: str) -> Connection:
        # Spelt out in full, or libpq would take the rest from the user's PG* variables.
        return psycopg.connect(
            host=LOOPBACK,
            hostaddr=LOOPBACK,
            port=self.host.address[1],
            user=USER,
            password=PASSWORD,
            dbname=database,
            sslmode="disable",
            gssencmode="disable",
            channel_binding="disable",
            target_session_attrs="any",
            client_encoding="UTF8",
            application_name="crashsweep",
            options=_OPTIONS,
            connect_timeout=10,
            autocommit=True,
            prepare_threshold=None,
        )

    def _session(self, database: str = _ADMIN) -> Connection:
        """A kept connection. It holds no lock and no snapshot between calls."""
        session = self._sessions.get(database)
        if session is None or _ended(session):
            if session:
                session.close()
            session = self._sessions[database] = self._connect(database)
            session.execute(_EXEMPT)
        return session

    def _hang_up(self) -> None:
        while self._sessions:
            self._sessions.popitem()[1].close()

    def _databases(self) -> list[str]:
        return snapshots.application_databases(self._session(), connectable=True)

    def _drop_clients(self) -> None:
        """End every other session and see it gone: CREATE and DROP DATABASE would sleep on it."""
        admin = self._session()
        others = admin.execute(
            "select pid from pg_stat_activity "
            "where backend_type = 'client backend' and pid <> pg_backend_pid()"
        )
        pids = [pid for (pid,) in others]
        for database in self._sessions.keys() - {_ADMIN}:
            self._sessions.pop(database).close()
        # A session leaves pg_stat_activity before it leaves the list that those commands check.
        # pg_terminate_backend looks in that list, and answers false once it has left.
        terminate = "select pid from unnest(%s::int[]) pid where pg_terminate_backend(pid)"
        for _ in patiently("Postgres's sessions to end"):
            if not (pids := [pid for (pid,) in admin.execute(terminate, [pids])]):
                return


def _ended(session: Connection) -> bool:
    """The server writes to an idle session only to end it."""
    if session.closed:
        return True
    poll = select.poll()
    poll.register(session.fileno(), select.POLLIN)
    return bool(poll.poll(0))
