"""The seam for stores. Nothing outside a store's own folder knows more of it than this."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any, Protocol
from urllib.parse import quote, urlencode

from crashsweep.hosting.host import Host
from crashsweep.hosting.program import Program
from crashsweep.model.baseline import LateReader
from crashsweep.model.plan import Point
from crashsweep.model.target import Ability, Query, Rows, Service
from crashsweep.system.sockets import LOOPBACK
from crashsweep.wire.dialect import Dialect


class Store(Protocol):
    """What is known with no server. Importing it imports no driver."""

    # As `services` spells it, and other spellings.
    name: str
    aliases: tuple[str, ...] = ()
    # A server to find, or the command of one that comes with crashsweep.
    program: Program | tuple[str, ...]
    # By alias, where that is another server.
    flavours: Mapping[str, Program] = MappingProxyType({})
    # What its server can be made to do. A fault that needs more has no trial at its points.
    abilities: frozenset[Ability] = frozenset()
    # A transaction is rolled back when its connection closes.
    rolls_back: bool = True
    # A route may name one of its topics, whose records are then effects.
    has_effects: bool = False
    # Why a worker that is right may yet not see a job that was enqueued before it started.
    late_start: str = ""
    # `database` gives the variable DATABASE_URL, and names in braces such as {database_url}.
    prefix: str
    # A second prefix, which it has if no other service does.
    spare_prefix: str | None = None
    # Variables by which a driver would find the caller's own server. No process of any target
    # inherits them.
    scrubbed: tuple[str, ...] = ()
    # Globs of its vendor's own host names, which lead to it on any port with no `address`.
    hosts: tuple[str, ...] = ()
    # What a query is written in. A bare string in `[state]` goes to the first service with SQL.
    language: str
    # How its settings spell true and false.
    booleans: tuple[str, str] = ("true", "false")
    # In the HTML report, on a light page and on a dark one.
    colors: tuple[str, str]

    @abstractmethod
    def url(self, port: int, **login: str) -> str:
        """The URL that an application uses, through a loopback port. `login` overrides `parts`."""

    def parts(self) -> Mapping[str, str]:
        """Names in braces beside `url`, `host` and `port`, less the prefix."""
        return {}

    def names(self, port: int, service: Service) -> Mapping[str, str]:
        """Names in braces that have no prefix. Of two services, the first one's stands."""
        return {}

    def variables(self, url: str) -> Mapping[str, str | None]:
        """Beside the one that `prefix` gives. None removes one."""
        return {}

    def defaults(self, env: Mapping[str, str]) -> Mapping[str, str]:
        """Variables that the app's own may override."""
        return {}

    def can(self, ability: Ability, point: Point) -> bool:
        return ability in self.abilities

    @abstractmethod
    def parse_query(self, text: str) -> Query:
        """A `ValueError` says what is wrong with it."""

    @abstractmethod
    def server(self, service: Service, host: Host, *, rewinds: bool) -> "StoreServer":
        """Not yet started. `rewinds` says that the clock is put back with each snapshot."""


def url_of(scheme: str, port: int, *, user: str, password: str, name: str) -> str:
    user, password, name = (quote(part, safe="") for part in (user, password, name))
    return f"{scheme}://{user}:{password}@{LOOPBACK}:{port}/{name}"


def jdbc_url_of(driver: str, port: int, *, user: str, password: str, name: str) -> str:
    login = urlencode({"user": user, "password": password}, quote_via=quote)
    return f"jdbc:{driver}://{LOOPBACK}:{port}/{quote(name, safe='')}?{login}"


@dataclass(frozen=True)
class Stored:
    """One table or key. `model.history.Place` says what the fields mean."""

    rows: list[dict[str, Any]]
    serial: tuple[str, ...] = ()
    fleeting: bool = False
    whole: bool = True
    # Changes with any write, so that a table which has the same one need not be read again.
    stamp: tuple[int, ...] = ()


class StoreServer(Protocol):
    """One running store. A failure of the server itself raises `HarnessFailure`."""

    # Where it runs. Its address stays the same across `recover`.
    host: Host

    def start(self, seed: Path | None = None) -> None:
        """Start empty, or with all that `export` wrote to `seed`, snapshots included."""

    def stop(self) -> None:
        """End every process at once. Safe at any moment, and safe to repeat."""

    def dialect(self) -> Dialect:
        """How to follow its traffic. The server is running, and may be asked."""

    def export(self, seed: Path) -> None:
        """Write everything to a new folder, from which another lane's server starts."""

    def now(self) -> float:
        """The server's own idea of Unix time."""

    def snapshot(self, name: str) -> None:
        """Keep the present contents under a name, in place of any kept under it before."""

    def restore(self, name: str) -> None:
        """Return to a snapshot, running and writable, whatever a trial did."""

    def crash(self, *, keep_data: bool = True) -> None:
        """SIGKILL the server. With `keep_data`, every acknowledged write survives."""

    def recover(self) -> None:
        """Start again after `crash`."""

    def refuse_writes(self, refuse: bool) -> None:
        """Refuse writes on old and new connections while reads work, or stop doing so."""
        raise RuntimeError("it lacks that ability")

    def deliver_again(self) -> bool:
        """Offer once more what was last delivered, settled or not. False if there is nothing."""
        return False

    def late_readers(self) -> frozenset[LateReader]:
        """Those of this run."""
        return frozenset()

    def assume(self, readers: frozenset[LateReader]) -> None:
        """From now on a restore has them waiting at the end of what `setup` wrote."""
        return

    def rebalance(self) -> bool:
        """Take from each consumer what it was assigned. False if there is none."""
        return False

    def is_behind(self, wall: float) -> bool:
        """`catch_up` has work to do. This is asked whenever all sleep, and asks no server."""
        return False

    def catch_up(self, wall: float) -> list[tuple[str, dict[str, Any]]]:
        """Do what is due at that Unix time. Gives the records that are new, by place."""
        return []

    def longest_step(self, now: float) -> float:
        """Asked before each step of the virtual clock, for timers whose order one would lose."""
        return math.inf

    def query(self, text: str) -> Rows:
        """Run a user's read-only query, giving plain JSON values. A bad one is a `UsageError`."""

    def traces(self, ids: Sequence[str], start: Mapping[str, Stored]) -> list[tuple[str, str]]:
        """Each table row or key entry that holds one of the ids, as (place, text), sorted.

        What a big table held at the `start`, an answer of `contents`, may be left out.
        """

    def contents(self, start: Mapping[str, Stored]) -> dict[str, Stored]:
        """Every table or key. `start` is an earlier answer, from which what is unchanged is taken.

        Of a big table, only the number of rows and those written since `start` are read.
        """
