"""One connection to Postgres. The driver is pg8000, since no framework switches to it on sight."""

import select
import socket
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from pg8000.converters import identifier, literal
from pg8000.exceptions import DatabaseError, Error
from pg8000.native import Connection
from pg8000.types import PGInterval

from crashsweep.stores.postgres.program import PASSWORD, USER
from crashsweep.system.sockets import LOOPBACK

CONNECT_SECONDS = 10
_OPTIONS = "-c client_min_messages=error -c role=none -c datestyle=ISO -c statement_timeout=0"
# An interval with months has no exact length. These are the days that it is given.
_INTERVAL, _MONTH, _YEAR = 1186, 30, 365


class Client:
    def __init__(self, port: int, database: str) -> None:
        self._snapshot = ""
        self._scans: dict[str, list[Any]] = {}
        self._socket = socket.create_connection((LOOPBACK, port), CONNECT_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._connection = Connection(
            USER,
            database=database,
            password=PASSWORD,
            sock=self._socket,
            ssl_context=False,
            application_name="crashsweep",
            startup_params={"options": _OPTIONS, "client_encoding": "UTF8"},
        )
        self._socket.settimeout(None)
        self._connection.register_in_adapter(_INTERVAL, _interval)

    @property
    def version(self) -> int:
        return int(self.run("show server_version_num")[0][0])

    @property
    def ended(self) -> bool:
        """The server writes to an idle session only to end it."""
        if self._socket.fileno() < 0:
            return True
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        return bool(poll.poll(0))

    def run(self, sql: str, **values: object) -> list[Any]:
        """Each value stands in the text as `:name`."""
        return self._connection.run(sql, **values) or []

    def moment(self) -> str:
        """It changes whenever a transaction that wrote has ended."""
        return str(self.run("select txid_current_snapshot()::text")[0][0])

    def scan(self, selects: Sequence[str]) -> list[Any]:
        """The rows of them all. Tables are read again only once some transaction has ended."""
        if (snapshot := self.moment()) != self._snapshot:
            self._snapshot, self._scans = snapshot, {}
        if (text := " union all ".join(selects)) not in self._scans:
            self._scans[text] = self.run(text) if selects else []
        return self._scans[text]

    def run_one(self, sql: str) -> list[Any]:
        """The extended protocol refuses a text that has a second statement."""
        return self._connection.execute_unnamed(sql).rows or []

    def close(self) -> None:
        with suppress(Error, OSError):
            self._connection.close()


def _interval(text: str) -> timedelta:
    read = PGInterval.from_str(text)
    days = (read.years or 0) * _YEAR + (read.months or 0) * _MONTH
    read.years = read.months = None
    rest: timedelta = read.to_timedelta()
    return rest + timedelta(days)


def name(*parts: str) -> str:
    return ".".join(map(identifier, parts))


def quoted(text: str) -> str:
    """It reads the same whatever `standard_conforming_strings` is."""
    return "E" + str(literal(text.replace("\\", "\\\\")))


def complaint(error: DatabaseError) -> tuple[str, str]:
    """Its SQLSTATE and its message."""
    fields = error.args[0]
    return (fields["C"], fields["M"]) if isinstance(fields, dict) else ("", str(fields))
