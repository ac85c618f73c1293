"""MySQL or MariaDB as a `StoreServer`, on any host."""

import contextlib
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from crashsweep.hosting.host import Host, patiently
from crashsweep.model.errors import UsageError
from crashsweep.model.target import Rows, Service
from crashsweep.stores.base import Stored
from crashsweep.stores.hosted import HostedServer
from crashsweep.stores.mysql import program, zones
from crashsweep.stores.mysql.client import Client, Refusal, name, quoted
from crashsweep.stores.mysql.contents import Reader
from crashsweep.stores.mysql.framer import MysqlFramer
from crashsweep.stores.mysql.login import MysqlOpening
from crashsweep.stores.mysql.program import ADMIN
from crashsweep.stores.mysql.schema import SQL_MODE
from crashsweep.stores.mysql.snapshots import Catalogue, Snapshot
from crashsweep.stores.sql import Sql
from crashsweep.wire.dialect import Dialect

# The names of what drivers send by themselves, and functions that change nothing.
_CHATTER = r"USE .*|FETCH|SELECT (@@.*|VERSION.*|DATABASE.*)"
_HARMLESS = """IF IFNULL ISNULL CONCAT DATABASE CONVERT_TZ CURRENT_TIMESTAMP UNIX_TIMESTAMP
    CURDATE CURTIME UTC_TIMESTAMP DATE_ADD DATE_SUB TIMESTAMPDIFF JSON_EXTRACT JSON_UNQUOTE"""
# Those that begin with `loose` are known to only one of the two servers.
_DEFAULTS = {
    "max_connections": "500",
    "character_set_server": "utf8mb4",
    "innodb_buffer_pool_size": "64M",
    "innodb_buffer_pool_load_at_startup": "OFF",
    # A commit is still written before it is acknowledged, and SIGKILL spares the page cache.
    "innodb_flush_log_at_trx_commit": "2",
    "innodb_flush_method": "nosync",
    "innodb_doublewrite": "0",
    # Every thread and every timer is one more thing for the virtual clock to wait for.
    "innodb_read_io_threads": "2",
    "innodb_write_io_threads": "2",
    "innodb_purge_threads": "1",
    "innodb_stats_persistent": "OFF",
    "loose_innodb_log_writer_threads": "OFF",
    "loose_innodb_parallel_read_threads": "1",
    "loose_mysqlx": "OFF",
}
_FIXED = {
    # The kernel's own queue is a wait that the clock cannot see.
    "innodb_use_native_aio": "OFF",
    "skip_name_resolve": "ON",
    "disable_log_bin": "ON",
    # Only it can say who holds which lock. All else in it is off.
    "performance_schema": "ON",
    "performance_schema_digests_size": "0",
    "loose_performance_schema_error_size": "0",
}
_INSTRUMENTS = ("%=OFF", "wait/lock/metadata/sql/mdl=ON")
_SESSION = (
    f"set sql_mode = '{SQL_MODE}', foreign_key_checks = 0, time_zone = '+00:00', autocommit = 1",
    "set session transaction isolation level read committed",
    "/*!80000 set information_schema_stats_expiry = 0 */",
)
_PATIENT = "set wait_timeout = 31536000, lock_wait_timeout = 5, innodb_lock_wait_timeout = 5"
_OTHERS = (
    "select id from information_schema.processlist "
    f"where user not in ('{ADMIN}', 'event_scheduler', 'system user')"
)
_LOCK_WAIT, _NO_SUCH_THREAD = 1205, 1094


class MysqlServer(HostedServer):
    title, error = "MySQL", Refusal

    def __init__(self, service: Service, host: Host) -> None:
        settings = {key.lower().replace("-", "_"): value for key, value in service.settings.items()}
        # The server would not start in a named zone, since it has none until it has started.
        self._zone = settings.pop("default_time_zone", "+00:00")
        super().__init__(replace(service, settings=settings), host)
        self._user = service.login.get("user", program.USER)
        self._password = service.login.get("password", program.PASSWORD)
        self._database = service.login.get("name", program.DATABASE)
        if self._database == "mysql" or self._user == ADMIN:
            raise UsageError(
                f"service.{service.name}: the database 'mysql' is the server's own, and the user "
                f"{ADMIN!r} is crashsweep's; give the app another"
            )
        self._catalogue, self._reader = Catalogue(), Reader(self._database)
        self._snapshots: dict[str, Snapshot] = {}
        self._untransactional: set[str] = set()
        self._sessions: dict[bool, Client] = {}

    def start(self, seed: Path | None = None) -> None:
        with self._guard("start"):
            self.host.fill(None)
            self._boot()
            for statement in zones.statements():
                self._admin.raw(statement)
            self._set_the_zone()
            if seed:
                present, self._snapshots = pickle.loads((seed / "mysql.pickle").read_bytes())
                self._put_back(present)
            else:
                self._make_the_app_welcome()

    def export(self, seed: Path) -> None:
        with self._guard("export its data"):
            seed.mkdir(parents=True, exist_ok=True)
            (seed / "mysql.pickle").write_bytes(pickle.dumps((self._take(), self._snapshots)))

    def dialect(self) -> Dialect:
        with self._guard("give its public key"):
            keys = self._admin.raw("show status like 'Caching_sha2_password_rsa_public_key'")
        return Dialect(
            partial(MysqlFramer, self._untransactional),
            Sql("mysql", _CHATTER, _HARMLESS).describe,
            opening=partial(MysqlOpening, b"".join(key or b"" for _, key in keys)),
        )

    def now(self) -> float:
        with self._guard("tell the time"):
            return float(self._admin.texts("select unix_timestamp(now(6))")[0][0])

    def snapshot(self, name: str) -> None:
        with self._guard("take a snapshot"):
            self._snapshots[name] = self._take()

    def restore(self, name: str) -> None:
        self.recover()
        self.refuse_writes(False)
        with self._guard("restore a snapshot"):
            self._put_back(self._snapshots[name])

    def recover(self) -> None:
        if not self.host.alive():
            super().recover()
            with self._guard("set its time zone"):
                self._set_the_zone()

    def refuse_writes(self, refuse: bool) -> None:
        with self._guard("change read_only"):
            # In MariaDB, the app's account lacks the privilege that would exempt it.
            stronger = "super_" if refuse and not self._admin.is_mariadb else ""
            self._admin.raw(f"set global {stronger}read_only = {int(refuse)}")

    def query(self, text: str) -> Rows:
        with self._guard(f"answer {text!r}"):
            session = self._session(reading=True)
            try:
                session.raw(f"use {name(self._database)}")
                return session.run(text)
            except Refusal as error:
                if error.code == _LOCK_WAIT:
                    raise
                raise UsageError(f"the query {text!r} failed: {error}") from error

    def traces(self, ids: Sequence[str], start: Mapping[str, Stored]) -> list[tuple[str, str]]:
        if not ids:
            return []
        with self._guard("search its tables"):
            return self._reader.traces(self._admin, self._catalogue.tables(self._admin), ids, start)

    def contents(self, start: Mapping[str, Stored]) -> dict[str, Stored]:
        with self._guard("read its tables"):
            return self._reader.contents(self._admin, self._catalogue.tables(self._admin), start)

    def _set_the_zone(self) -> None:
        try:
            self._admin.raw(f"set global time_zone = {quoted(self._zone)}")
        except Refusal as error:
            where = f"service.{self._service.name}.settings.default_time_zone"
            raise UsageError(f"{where}: {error}") from error

    def _make_the_app_welcome(self) -> None:
        admin, user = self._admin, f"{quoted(self._user)}@'%'"
        admin.raw(f"create database {name(self._database)}")
        admin.raw(f"create user {user} identified by {quoted(self._password)}")
        admin.raw(f"grant all on *.* to {user} with grant option")
        if admin.is_mariadb:
            admin.raw(f"revoke read_only admin on *.* from {user}")
        self._cache_the_password()

    def _cache_the_password(self) -> None:
        """As in a server that has long been up. After a crash, a login takes TLS or RSA again."""
        # The app may have changed its password.
        with contextlib.suppress(Refusal):
            Client(self.host.address, self._user, self._password).close()

    def _take(self) -> Snapshot:
        self._drop_clients()
        return self._catalogue.take(self._admin, [*self._snapshots.values()])

    def _put_back(self, snapshot: Snapshot) -> None:
        self._drop_clients()
        self._catalogue.put_back(self._admin, snapshot)
        self._untransactional.update(t.name for t in snapshot.copies if not t.transactional)
        self._cache_the_password()

    def _drop_clients(self) -> None:
        for _ in patiently("MySQL's sessions to end"):
            if not (others := self._admin.texts(_OTHERS)):
                return
            for [number] in others:
                try:
                    self._admin.raw(f"kill {number}")
                except Refusal as error:
                    if error.code != _NO_SUCH_THREAD:
                        raise

    def _arguments(self) -> list[str]:
        data = self.host.data
        fixed = _FIXED | {
            "datadir": data,
            "tmpdir": data,
            # Relative, since a socket's whole path may be too long.
            "socket": "mysql.sock",
            "pid_file": "mysql.pid",
            "secure_file_priv": data,
            "init_file": f"{data}/{program.INIT_FILE}",
            "bind_address": self.host.interface,
            "port": str(self.host.address[1]),
            "report_host": self._identity,
        }
        settings = self._settings(_DEFAULTS, fixed)
        return [
            "--no-defaults",
            *program.SMALL.split(),
            *(f"--{key.replace('_', '-')}={value}" for key, value in settings.items()),
            *(f"--performance-schema-instrument={each}" for each in _INSTRUMENTS),
        ]

    def _answers(self) -> bool:
        with contextlib.suppress(Refusal, OSError):
            if self._admin.texts("select @@report_host") == [[self._identity]]:
                return True
        self._hang_up()
        return False

    @property
    def _admin(self) -> Client:
        return self._session(reading=False)

    def _session(self, *, reading: bool) -> Client:
        """A kept connection. The one for the user's queries can write nothing."""
        if reading not in self._sessions:
            session = self._sessions[reading] = Client(self.host.address, ADMIN)
            limit = (
                "max_statement_time = 10" if session.is_mariadb else "max_execution_time = 10000"
            )
            read_only = ("set session transaction read only", f"set {limit}")
            for statement in (_PATIENT, *(read_only if reading else _SESSION)):
                session.raw(statement)
        return self._sessions[reading]

    def _hang_up(self) -> None:
        self._catalogue.forget()
        while self._sessions:
            self._sessions.popitem()[1].close()
