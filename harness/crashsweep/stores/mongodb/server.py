"""MongoDB as a `StoreServer`.

Its periodic tasks wait for a time of day, which the clock sets back for each run. So on the virtual
clock, the two that a job can notice are run from here: TTL indexes, and the end of a transaction's
lifetime.
"""

import contextlib
import json
import math
import pickle
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial, reduce
from pathlib import Path
from typing import Any

from bson import json_util
from bson.errors import BSONError

from crashsweep.hosting.host import Host, patiently
from crashsweep.model.errors import UsageError
from crashsweep.model.packing import unpacked
from crashsweep.model.target import Rows, Service
from crashsweep.model.thresholds import MAX_ROWS
from crashsweep.stores.base import Stored
from crashsweep.stores.hosted import ConnectedServer
from crashsweep.stores.mongodb import documents
from crashsweep.stores.mongodb.client import Client, Refusal
from crashsweep.stores.mongodb.commands import describe
from crashsweep.stores.mongodb.finds import Find
from crashsweep.stores.mongodb.framer import MongodbFramer, MongodbOpening, Seen
from crashsweep.stores.mongodb.mirror import Collection, Layout, Mirror, Name
from crashsweep.system.sockets import LOOPBACK
from crashsweep.wire.dialect import Dialect

_LIFETIME, _TTL_PAUSE = "transactionLifetimeLimitSeconds", "ttlMonitorSleepSecs"
_DEFAULTS = {
    "replSet": "rs0",
    _LIFETIME: "60",
    _TTL_PAUSE: "60",
    # These would work after each step of the clock.
    "diagnosticDataCollectionEnabled": "false",
    "writePeriodicNoops": "false",
    "enableFlowControl": "false",
    "disableLogicalSessionCacheRefresh": "true",
    "syncdelay": "3600",
}


class MongodbServer(ConnectedServer[Client]):
    title, error = "MongoDB", Refusal

    def __init__(
        self, service: Service, host: Host, login: Mapping[str, str], *, rewinds: bool
    ) -> None:
        super().__init__(service, host)
        self._login, self._rewinds = login, rewinds
        self._parameters = {**_DEFAULTS, **service.settings}
        self._mirror, self._seen = Mirror(), Seen()
        self._snapshots: dict[str, Layout] = {}
        # The TTL indexes, and when they were last applied.
        self._expiring: list[tuple[Name, Mapping[str, Any]]] = []
        self._expired_at = math.inf
        # What the big collections held when `contents` was first asked.
        self._start: Layout = {}

    def start(self, seed: Path | None = None) -> None:
        with self._guard("start"):
            self.host.fill(None)
            self._boot()
            members = [{"_id": 0, "host": f"{LOOPBACK}:{self.host.address[1]}"}]
            config = {"_id": self._parameters["replSet"], "members": members}
            self._client.call("admin", {"replSetInitiate": config})
            self._await_election()
            user = {"createUser": self._login["user"], "pwd": self._login["password"], "roles": []}
            for database in {"admin", self._login["name"]}:
                self._client.call(database, user)
            if seed:
                present, self._snapshots = pickle.loads((seed / "mongodb.pickle").read_bytes())
                self._mirror.restore(self._client, present)

    def export(self, seed: Path) -> None:
        seed.mkdir(parents=True, exist_ok=True)
        (seed / "mongodb.pickle").write_bytes(pickle.dumps((self._now(), self._snapshots)))

    def dialect(self) -> Dialect:
        return Dialect(partial(MongodbFramer, self._seen), describe, opening=MongodbOpening)

    def now(self) -> float:
        with self._guard("tell the time"):
            return float(self._client.call("admin", {"hello": 1})["localTime"].timestamp())

    def snapshot(self, name: str) -> None:
        self._snapshots[name] = self._now()

    def restore(self, name: str) -> None:
        self.recover()
        with self._guard("restore a snapshot"):
            self._end(list(self._seen.open))
            self._mirror.restore(self._client, self._snapshots[name])
        self._seen.indexed, self._expired_at = True, math.inf

    def recover(self) -> None:
        if not self.host.alive():
            super().recover()
            with self._guard("become the primary"):
                self._await_election()
            self._mirror.forget()

    def is_behind(self, wall: float) -> bool:
        self._expired_at = min(self._expired_at, wall)
        self._seen.began |= dict.fromkeys(self._seen.open.keys() - self._seen.began.keys(), wall)
        due = self._seen.indexed or self._overdue(wall) or self._ttl_due(wall)
        return self._rewinds and bool(due)

    def catch_up(self, wall: float) -> list[tuple[str, dict[str, Any]]]:
        if self._seen.indexed:
            every = ((name, i) for name, each in self._now().items() for i in each.indexes)
            self._expiring = [(name, i) for name, i in every if "expireAfterSeconds" in i]
            self._seen.indexed = False
        with self._guard("end what has expired"):
            self._end(self._overdue(wall))
            for (database, name), index in self._expiring if self._ttl_due(wall) else ():
                before = datetime.fromtimestamp(wall - index["expireAfterSeconds"], UTC)
                old = {field: {"$lte": before} for field in index["key"]}
                where = {"$and": [old, index.get("partialFilterExpression", {})]}
                self._client.call(database, {"delete": name, "deletes": [{"q": where, "limit": 0}]})
                self._expired_at = wall
        return []

    def query(self, text: str) -> Rows:
        try:
            find = Find.parse(text)
            asked = {"filter": find.filter, "projection": find.projection, "sort": find.sort}
            command = json_util.loads(json.dumps({"find": find.collection, **asked}))
        except (ValueError, BSONError) as error:
            raise UsageError(str(error)) from None
        database, layout = find.database or self._login["name"], self._now()
        # One that is nowhere may be about to be made.
        elsewhere = [name for name in layout if name[1] == find.collection]
        if elsewhere and (database, find.collection) not in layout:
            raise UsageError(
                f"{find.collection} is not in the database {database!r}; set database = "
                f'"{elsewhere[0][0]}" under [service.{self._service.name}]'
            )
        with self._guard("answer"):
            try:
                found = [_row(bytes(each.raw)) for each in self._client.cursor(database, command)]
            except Refusal as refusal:
                raise UsageError(str(refusal)) from None
        return [[_at(row, name) for name in find.columns] or [row] for row in found]

    def traces(self, ids: Sequence[str], start: Mapping[str, Stored]) -> list[tuple[str, str]]:
        rows = (
            (self._place(name), json.dumps(row, sort_keys=True))
            for name, collection in (self._now().items() if ids else ())
            for row in map(_row, self._worth_reading(name, collection))
        )
        return sorted((at, text) for at, text in rows if any(i in unpacked(text) for i in ids))

    def contents(self, start: Mapping[str, Stored]) -> dict[str, Stored]:
        layout, found = self._now(), {}
        if not start:
            self._start = dict(filter(self._big_from_the_start, layout.items()))
        for name, collection in layout.items():
            read = list(self._worth_reading(name, collection))
            whole = len(read) <= MAX_ROWS
            counted = [{"count": len(collection.documents)}] * (name in self._start or not whole)
            if rows := [*counted, *(map(_row, read) if whole else ())]:
                found[self._place(name)] = Stored(rows, whole=whole)
        return found

    def _big_from_the_start(self, named: tuple[Name, Collection]) -> bool:
        """An empty `start` is also that of a run on a database that `setup` left empty."""
        big = len(named[1].documents) > MAX_ROWS
        return big and any(named in layout.items() for layout in self._snapshots.values())

    def _worth_reading(self, name: Name, collection: Collection) -> Iterator[bytes]:
        old = self._start[name].documents if name in self._start else {}
        now = {} if collection.documents is old else collection.documents
        return (each for key, each in now.items() if old.get(key) != each)

    def _place(self, name: Name) -> str:
        return name[1] if name[0] == self._login["name"] else ".".join(name)

    def _now(self) -> Layout:
        with self._guard("read its collections"):
            return self._mirror.read(self._client)

    def _overdue(self, wall: float) -> list[str]:
        lifetime = float(self._parameters[_LIFETIME])
        return [session for session, at in self._seen.began.items() if wall >= at + lifetime]

    def _ttl_due(self, wall: float) -> bool:
        return bool(self._expiring) and wall >= self._expired_at + float(
            self._parameters[_TTL_PAUSE]
        )

    def _end(self, sessions: Sequence[str]) -> None:
        if sessions:
            self._client.call("admin", {"killSessions": [self._seen.open[s] for s in sessions]})
        for session in sessions:
            self._seen.close(session)

    def _await_election(self) -> None:
        for _ in patiently("MongoDB to elect itself"):
            if self._client.call("admin", {"hello": 1})["isWritablePrimary"]:
                return

    def _arguments(self) -> list[str]:
        parameters = self._parameters | ({"ttlMonitorEnabled": "false"} if self._rewinds else {})
        return [
            *("--replSet", parameters.pop("replSet"), "--dbpath", self.host.data),
            *("--bind_ip", self.host.interface, "--port", str(self.host.address[1])),
            *("--nounixsocket", "--quiet", "--networkMessageCompressors", "disabled"),
            *("--oplogSize", "100", "--wiredTigerCacheSizeGB", "0.5"),
            # Each of its threads costs the clock a look.
            "--wiredTigerEngineConfigString=prefetch=(available=false),"
            "eviction=(threads_min=1,threads_max=1)",
            *(f"--setParameter={name}={value}" for name, value in parameters.items()),
        ]

    def _answers(self) -> bool:
        """The port stays ours while the server is down, so no stranger can be on it."""
        with contextlib.suppress(Refusal, OSError):
            return bool(self._client.call("admin", {"hello": 1}))
        self._hang_up()
        return False

    def _connect(self) -> Client:
        return Client(self.host.address)


def _row(document: bytes) -> dict[str, Any]:
    return dict(documents.plain(documents.decode(document)))


def _at(row: Any, name: str) -> Any:
    return reduce(lambda at, key: at.get(key) if isinstance(at, dict) else at, name.split("."), row)
