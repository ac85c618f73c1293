"""Redis or Valkey as a `StoreServer`, on any host."""

import contextlib
import pickle
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from redis import RedisError, ResponseError

from crashsweep.hosting.host import Host
from crashsweep.model.target import Rows, Service
from crashsweep.stores.base import Stored
from crashsweep.stores.hosted import HostedServer
from crashsweep.stores.redis import contents, reads
from crashsweep.stores.redis.client import Client, Command
from crashsweep.stores.redis.describe import describe, named_by_reply, read_commands
from crashsweep.stores.redis.framer import RedisFramer
from crashsweep.wire.dialect import Dialect

_DEFAULTS = {
    "save": "",
    "appendonly": "no",
    "dynamic-hz": "no",
    "jemalloc-bg-thread": "no",
    # A container's clients do not come from its own loopback. The port is published on ours only.
    "protected-mode": "no",
}
# What applications are known to change with CONFIG SET, and what `refuse_writes` changes.
_RESTORED_SETTINGS = (
    "min-replicas-to-write",
    "maxmemory",
    "maxmemory-policy",
    "notify-keyspace-events",
    "timeout",
)
_DROP_CLIENTS: list[Command] = [
    ("CLIENT", "KILL", "TYPE", "normal"),
    ("CLIENT", "KILL", "TYPE", "pubsub"),
]
_A_YEAR_MS = 365 * 24 * 3600 * 1000


class RedisServer(HostedServer):
    title, error = "Redis", RedisError

    def __init__(self, service: Service, host: Host, *, rewinds: bool) -> None:
        super().__init__(service, host)
        self._rewinds = rewinds
        self._client = Client(lambda: host.address)
        # A snapshot is the commands that build it in an empty server.
        self._snapshots: dict[str, list[Command]] = {}
        self._has_functions = False

    def start(self, seed: Path | None = None) -> None:
        with self._guard("start"):
            self.host.fill(None)
            self._boot()
            self._has_functions = self._client.call("COMMAND", "INFO", "FUNCTION") != [None]
            if seed:
                present, self._snapshots = pickle.loads((seed / "redis.pickle").read_bytes())
                self._client.pipeline(present)

    def export(self, seed: Path) -> None:
        with self._guard("export its data"):
            seed.mkdir(parents=True, exist_ok=True)
            (seed / "redis.pickle").write_bytes(pickle.dumps((self._dump(), self._snapshots)))

    def dialect(self) -> Dialect:
        with self._guard("list its commands"):
            harmless = frozenset(read_commands(self._client.call("COMMAND")))
        return Dialect(RedisFramer, partial(describe, harmless), named_by_reply=named_by_reply)

    def now(self) -> float:
        with self._guard("tell the time"):
            return _seconds(self._client.call("TIME"))

    def snapshot(self, name: str) -> None:
        with self._guard("take a snapshot"):
            self._snapshots[name] = self._dump()

    def restore(self, name: str) -> None:
        commands = [*self._wipe(), *self._snapshots[name]]
        self.recover()
        with self._guard("restore a snapshot"):
            try:
                self._client.pipeline(commands)
            except RedisError:
                # A script that never ends, or a pause, outlives the client that began it.
                super().crash()
                self.recover()
                self._client.pipeline(commands)

    def crash(self, *, keep_data: bool = True) -> None:
        # Saving once, with writes paused, keeps what `appendfsync always` would. An append-only
        # file would cost every trial, and grow from one to the next.
        try:
            if self.host.alive():
                with self._guard("save its data"):
                    pause = ("CLIENT", "PAUSE", _A_YEAR_MS, "WRITE")
                    self._client.pipeline([*([] if keep_data else self._wipe()), pause, ["SAVE"]])
        finally:
            super().crash()

    def refuse_writes(self, refuse: bool) -> None:
        with self._guard("change min-replicas-to-write"):
            self._client.call("CONFIG", "SET", "min-replicas-to-write", int(refuse))

    def query(self, text: str) -> Rows:
        with self._guard(f"answer {text!r}"):
            return reads.query(self._client, text)

    def traces(self, ids: Sequence[str], start: Mapping[str, Stored]) -> list[tuple[str, str]]:
        if not ids:
            return []
        with self._guard("search its keys"):
            return sorted(reads.traces(self._client, self._databases(), ids))

    def contents(self, start: Mapping[str, Stored]) -> dict[str, Stored]:
        with self._guard("read its keys"):
            return contents.read(self._client, self._databases())

    def _arguments(self) -> list[str]:
        fixed = {
            "bind": self.host.interface,
            "port": str(self.host.address[1]),
            "dir": self.host.data,
            "daemonize": "no",
            "requirepass": "",
            "syslog-ident": self._identity,
            # The title would overwrite the environment, by which a later run finds this process.
            "set-proc-title": "no",
        }
        settings = self._settings(_DEFAULTS, fixed)
        return [part for name, value in settings.items() for part in (f"--{name}", value)]

    def _answers(self) -> bool:
        with contextlib.suppress(RedisError):
            # PING fails while the data loads.
            _, identity = self._client.pipeline([["PING"], ["CONFIG", "GET", "syslog-ident"]])
            if identity[1:] == [self._identity.encode()]:
                return True
        self._client.close()
        return False

    def _hang_up(self) -> None:
        self._client.close()

    def _databases(self) -> list[int]:
        keyspace = self._client.call("INFO", "keyspace")
        return [int(number) for number in re.findall(rb"^db(\d+):", keyspace, re.MULTILINE)]

    def _wipe(self) -> list[Command]:
        return [
            *_DROP_CLIENTS,
            ("CONFIG", "SET", "min-replicas-to-write", 0),
            ("FLUSHALL", "SYNC"),
            ("SCRIPT", "FLUSH", "SYNC"),
            *([("FUNCTION", "FLUSH", "SYNC")] if self._has_functions else []),
        ]

    def _dump(self) -> list[Command]:
        client = self._client
        settings = client.pipeline([("CONFIG", "GET", name) for name in _RESTORED_SETTINGS])
        commands: list[Command] = [("CONFIG", "SET", *pair) for pair in settings]
        if self._has_functions and client.call("FUNCTION", "LIST"):
            commands.append(("FUNCTION", "RESTORE", client.call("FUNCTION", "DUMP")))
        for database in self._databases():
            keys = client.pipeline([("SELECT", database), ("KEYS", "*"), ("SELECT", 0)])[1]
            asks = [(read, key) for key in keys for read in ("DUMP", "PTTL")]
            *replies, clock, _ = client.pipeline(
                [["MULTI"], ("SELECT", database), *asks, ["TIME"], ("SELECT", 0), ["EXEC"]]
            )[-1][1:]
            now = int(_seconds(clock) * 1000)
            commands.append(("SELECT", database))
            for key, value, ttl in zip(keys, replies[::2], replies[1::2], strict=True):
                if isinstance(value, ResponseError):
                    raise value
                if value is None:
                    continue
                if ttl < 0:
                    commands.append(("RESTORE", key, 0, value))
                elif self._rewinds:
                    commands.append(("RESTORE", key, now + ttl, value, "ABSTTL"))
                else:
                    # Or a key that `setup` made would be gone from the later trials.
                    commands.append(("RESTORE", key, max(ttl, 1), value))
        return [*commands, ("SELECT", 0)]


def _seconds(clock: Sequence[bytes]) -> float:
    return int(clock[0]) + int(clock[1]) / 1e6
