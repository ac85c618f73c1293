"""What the rig needs of Postgres and Redis, wherever they run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from crashsweep.model.target import Rows


@dataclass(frozen=True)
class Stored:
    """One table or key. `model.history.Place` says what the fields mean."""

    rows: list[dict[str, Any]]
    query: str
    serial: tuple[str, ...] = ()
    fleeting: bool = False
    whole: bool = True
    # Changes with any write, so that a table which has the same one need not be read again.
    stamp: tuple[int, ...] = ()


class Server(Protocol):
    """One store. A failure of the server itself raises `RigFailure`."""

    @property
    def address(self) -> tuple[str, int]:
        """Where this process reaches the server. It stays the same across `recover`."""
        ...

    @property
    def upstream(self) -> tuple[str, int]:
        """Where Toxiproxy reaches the server."""
        ...

    @property
    def pid(self) -> int | None:
        """The server's main process, as this machine numbers it."""
        ...

    def start(self, seed: Path | None = None) -> None:
        """Start empty, or with all that `export` wrote to `seed`, snapshots included."""
        ...

    def stop(self) -> None:
        """End every process at once. Safe at any moment, and safe to repeat."""
        ...

    def alive(self) -> bool: ...

    def export(self, seed: Path) -> None:
        """Write everything to a new folder, from which another lane's server starts."""
        ...

    def url(self, port: int) -> str:
        """The URL that an application uses, through a loopback port."""
        ...

    def now(self) -> float:
        """The server's own idea of Unix time."""
        ...

    def snapshot(self, name: str) -> None:
        """Keep the present contents under a name, in place of any kept under it before."""
        ...

    def restore(self, name: str) -> None:
        """Return to a snapshot, running and writable, whatever a trial did."""
        ...

    def crash(self, *, keep_data: bool = True) -> None:
        """SIGKILL the server. With `keep_data`, every acknowledged write survives."""
        ...

    def recover(self) -> None:
        """Start again after `crash`."""
        ...

    def refuse_writes(self, refuse: bool) -> None:
        """Refuse writes on old and new connections while reads work, or stop doing so."""
        ...

    def query(self, text: str) -> Rows:
        """Run a user's read-only query, giving plain JSON values. A bad one is a `UsageError`."""
        ...

    def traces(self, ids: Sequence[str]) -> list[tuple[str, str]]:
        """Each table row or key entry that holds one of the ids, as (place, text), sorted."""
        ...

    def contents(self, start: Mapping[str, Stored]) -> dict[str, Stored]:
        """Every table or key. `start` is an earlier answer, from which what is unchanged is taken.

        Of a big table, only the number of rows and those written since `start` are read.
        """
        ...
