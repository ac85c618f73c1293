"""Postgres: named statements from `sql/`, each its own transaction.

No transaction spans two round trips, so a worker that freezes between statements holds no lock.
Writes that belong together are the CTEs of one statement.
"""

import math
import re
import time
from functools import cache
from pathlib import Path
from typing import Any, Self

import psycopg
from psycopg import errors
from psycopg.rows import dict_row

from reference_worker.errors import Permanent, StoreDown
from reference_worker.settings import Settings

Row = dict[str, Any]


@cache
def statements() -> dict[str, str]:
    """Every `-- name: ...` section of `sql/*.sql`, without its comments."""
    found = {}
    for path in (Path(__file__).parent / "sql").glob("*.sql"):
        for section in path.read_text().split("-- name: ")[1:]:
            name, _, text = section.partition("\n")
            found[name] = re.sub(r" *--.*", "", text).strip()
    return found


class _Connection(psycopg.Connection[Row]):
    """Gives up on a silent socket, which the server's `statement_timeout` cannot do."""

    patience: float | None = None

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        return super().wait(self._impatient(gen), *args, **kwargs)

    def _impatient(self, gen: Any) -> Any:
        """psycopg resumes `gen` ten times a second, even while the socket is silent."""
        deadline, ready = time.monotonic() + (self.patience or math.inf), None
        try:
            while ready or time.monotonic() < deadline:
                ready = yield gen.send(ready)
        except StopIteration as done:
            return done.value
        raise psycopg.OperationalError("the server did not answer in time")


class Database:
    """One connection, opened on first use and again after any failure."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._connection: _Connection | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def all(self, name: str, /, change: str | None = None, **params: Any) -> list[Row]:
        """Run a statement. `change` names further CTEs, which commit or fail with it."""
        text = statements()[name]
        if change:
            text = text.replace("/* change */", f", {statements()[change]}")
        try:
            cursor = self._connect().execute(text, params)
            return cursor.fetchall() if cursor.description else []
        except (psycopg.IntegrityError, psycopg.DataError) as error:
            raise Permanent(error.diag.constraint_name or type(error).__name__) from error
        except (psycopg.OperationalError, errors.ReadOnlySqlTransaction) as error:
            # A read-only server is a replica or a demoted primary: reconnecting finds the new one.
            self.close()
            raise StoreDown(f"postgres: {error}") from error
        except BaseException:
            self.close()  # It may be in the middle of a reply.
            raise

    def one(self, name: str, /, change: str | None = None, **params: Any) -> Row | None:
        return next(iter(self.all(name, change, **params)), None)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _connect(self) -> _Connection:
        if self._connection is None:
            timeout = self._settings.timeout
            self._connection = _Connection.connect(
                self._settings.database_url,
                autocommit=True,
                row_factory=dict_row,
                prepare_threshold=None,
                connect_timeout=math.ceil(timeout),
                options=f"-c statement_timeout={math.ceil(timeout * 1000)}",
            )
            self._connection.patience = timeout
        return self._connection
