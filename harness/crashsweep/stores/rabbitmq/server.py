"""RabbitMQ as a `StoreServer`. It is too slow to start for each trial, so it is emptied instead."""

import contextlib
import pickle
import re
import struct
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from crashsweep.hosting.host import Host, patiently
from crashsweep.model.errors import UsageError
from crashsweep.model.target import Rows, Service
from crashsweep.stores import queues
from crashsweep.stores.base import Stored
from crashsweep.stores.hosted import ConnectedServer
from crashsweep.stores.rabbitmq import frames
from crashsweep.stores.rabbitmq.client import LOCKED, NOT_FOUND, Client, Refusal
from crashsweep.stores.rabbitmq.framer import AmqpFramer, describe
from crashsweep.stores.rabbitmq.routing import Binding
from crashsweep.stores.rabbitmq.shadow import Content, Entry, Layout, Shadow
from crashsweep.wire.dialect import Dialect, Opening

_DEFAULTS = {
    "log.console.level": "warning",
    "loopback_users": "none",
    "collect_statistics_interval": "3600000",
}
_ERLANG = (
    # A write is still made before it is confirmed, and SIGKILL spares the page cache.
    *("-ra", "wal_sync_method", "none"),
    # These two would look at the machine after every step of the clock, the first by running `df`.
    *("-rabbit", "memory_monitor_interval", "3600000"),
    *("-eval", "catch rabbit_disk_monitor:set_enabled(false)"),
    # This would start epmd after a minute, or join the one that the machine has.
    *("-eval", "catch supervisor:terminate_child(rabbit_sup, rabbit_epmd_monitor_sup)"),
)
# What a plugin or a file defines never crosses the wire.
_UNSEEN = re.compile(r"load_definitions|definitions\.|default_policies|default_queue_type")
# No properties but an expiry of "0".
_EXPIRED = struct.pack("!HHQH", 60, 0, 0, 1 << 8) + b"\x010"


class RabbitmqServer(ConnectedServer[Client]):
    title, error = "RabbitMQ", Refusal

    def __init__(self, service: Service, host: Host, login: Mapping[str, str]) -> None:
        super().__init__(service, host)
        for name in filter(_UNSEEN.match, service.settings):
            raise UsageError(
                f"service.{service.name}.settings.{name}: crashsweep learns of queues from the "
                "wire; declare them, with their arguments, in `setup`"
            )
        self._login, self._shadow = login, Shadow()
        self._snapshots: dict[str, Layout] = {}

    def start(self, seed: Path | None = None) -> None:
        with self._guard("start"):
            self.host.fill(None)
            self._boot()
            if seed:
                present, self._snapshots = pickle.loads((seed / "rabbitmq.pickle").read_bytes())
                self._build(present)

    def export(self, seed: Path) -> None:
        seed.mkdir(parents=True, exist_ok=True)
        (seed / "rabbitmq.pickle").write_bytes(
            pickle.dumps((self._now().lasting(), self._snapshots))
        )

    def dialect(self) -> Dialect:
        return Dialect(partial(AmqpFramer, self._shadow), describe, opening=Opening)

    def now(self) -> float:
        """It tells the time only on a dead letter, and in whole seconds."""
        with self._guard("tell the time"):
            client, name = self._client, self._identity
            onward = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": f"{name}-dead"}
            client.call("queue.declare", queue=f"{name}-dead", durable=True)
            client.call(
                "queue.declare", queue=name, durable=True, arguments=frames.text_table(**onward)
            )
            client.publish(Content("", name, _EXPIRED, b""))
            for _ in patiently("RabbitMQ to let a message expire"):
                client.call("basic.get", queue=f"{name}-dead", no_ack=True)
                if letter := client.content:
                    break
            for queue in (name, f"{name}-dead"):
                client.call("queue.delete", queue=queue)
        assert letter
        return float(letter.properties["headers"]["x-death"][0]["time"])

    def snapshot(self, name: str) -> None:
        self._snapshots[name] = self._now().lasting()

    def restore(self, name: str) -> None:
        self.recover()
        with self._guard("restore a snapshot"):
            for queue in self._shadow.queue_names:
                self._delete(queue)
            for exchange in self._shadow.exchange_names:
                self._client.call("exchange.delete", exchange=exchange)
            self._build(self._snapshots[name])

    def recover(self) -> None:
        if not self.host.alive():
            super().recover()
            with self._guard("count its messages"):
                self._shadow.restarted(self._count)

    def longest_step(self, now: float) -> float:
        return self._shadow.longest_step(now)

    def query(self, text: str) -> Rows:
        name, wanted = queues.parts(text)
        # Until a worker consumes, it may be about to declare the queue.
        if self._shadow.has_had_a_consumer and name not in self._shadow.queue_names:
            raise UsageError(
                f"no queue {name!r} has been declared; if it is right, do so in `setup`"
            )
        return queues.rows(self._messages().get(name, []), wanted)

    def traces(self, ids: Sequence[str], start: Mapping[str, Stored]) -> list[tuple[str, str]]:
        return queues.traces(self._messages(), ids)

    def contents(self, start: Mapping[str, Stored]) -> dict[str, Stored]:
        """A queue that goes with its connection counts only while it holds something."""
        found = {}
        for name, messages in self._messages().items():
            queue = self._shadow.now.queues[name]
            passing = queue.owner is not None or queue.declared["auto_delete"]
            if messages or not passing:
                fleeting = passing or "x-expires" in queue.arguments
                found[name] = queues.stored(messages, fleeting=fleeting)
        return found

    def _now(self) -> Layout:
        with self._guard("count its messages"):
            self._shadow.catch_up(self._count, self._exists)
        return self._shadow.now

    def _messages(self) -> dict[str, queues.Messages]:
        return {name: list(map(_row, each.entries)) for name, each in self._now().queues.items()}

    def _count(self, queue: str) -> int | None:
        try:
            return int(self._client.call("queue.declare", queue=queue, passive=True)["ready"])
        except Refusal as refusal:
            if refusal.code != NOT_FOUND:
                raise
        return None

    def _exists(self, queue: str) -> bool:
        """A binding, unlike a passive declare, is no use of the queue."""
        try:
            for verb in ("bind", "unbind"):
                self._bind(verb, Binding("amq.direct", queue, True, self._identity))
        except Refusal as refusal:
            if refusal.code != NOT_FOUND:
                raise
            return False
        return True

    def _delete(self, queue: str) -> None:
        for _ in patiently("RabbitMQ to drop an exclusive queue"):
            try:
                self._client.call("queue.delete", queue=queue)
                return
            except Refusal as refusal:
                if refusal.code != LOCKED:
                    raise

    def _build(self, layout: Layout) -> None:
        """Each message goes to its one queue, by a binding that is there only for that."""
        client = self._client
        self._shadow.reset(layout)
        for said in (*layout.exchanges.values(), *(q.declared for q in layout.queues.values())):
            # A name that the server chose cannot be asked for.
            if not said.get("queue", "").startswith("amq."):
                client.call(said[""], **said)
        for name, queue in layout.queues.items():
            for content in (entry.content for entry in queue.entries):
                source = layout.exchanges.get(content.exchange, {})
                known = source or content.exchange.startswith("amq.")
                if not known or source.get("auto_delete") or source.get("internal"):
                    client.publish(replace(content, exchange="", key=name))
                    continue
                only = Binding(content.exchange, name, True, content.key)
                self._bind("bind", only)
                client.publish(content)
                self._bind("unbind", only)
        for binding in layout.bindings:
            if not binding.destination.startswith("amq.gen-"):
                self._bind("bind", binding)

    def _bind(self, verb: str, binding: Binding) -> None:
        kind = "queue" if binding.to_queue else "exchange"
        self._client.call(f"{kind}.{verb}", queue=binding.destination, **binding._asdict())

    def _arguments(self) -> list[str]:
        fixed = {
            "listeners.tcp.default": f"{self.host.interface}:{self.host.address[1]}",
            "default_user": self._login["user"],
            "default_pass": self._login["password"],
            "default_vhost": self._login["vhost"],
            "cluster_name": self._identity,
        }
        settings = self._settings(_DEFAULTS, fixed)
        for name, value in settings.items():
            if re.search(r"[\n\r#']", name + value):
                where = f"service.{self._service.name}"
                raise UsageError(f"{where}: {name} cannot hold a line break, a # or a '")
        return ["\n".join(f"{name} = {value}" for name, value in settings.items()), *_ERLANG]

    def _answers(self) -> bool:
        """The port stays ours while the server is down, so no stranger can be on it."""
        with contextlib.suppress(Refusal, OSError):
            return bool(self._client)
        return False

    def _connect(self) -> Client:
        return Client(self.host.address, self._login)


def _row(entry: Entry) -> dict[str, object]:
    body, _ = entry.content.texts
    state = "ready" if entry.holder is None else "unacked"
    return {"body": body, "state": state, "redelivered": entry.returns, **entry.content.properties}
