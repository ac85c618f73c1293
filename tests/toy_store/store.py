"""The broker of `broker.py` as a `Store`. This is all that a new store takes."""

import json
from contextlib import closing, suppress

from crashsweep.hosting.program import Program
from crashsweep.model.errors import UsageError
from crashsweep.model.exchange import Command, Description, Message, Reply
from crashsweep.model.target import Query
from crashsweep.stores.base import Store, Stored
from crashsweep.stores.hosted import HostedServer
from crashsweep.wire.dialect import Dialect, data_of
from crashsweep.wire.framer import Framer, Incoming, Outgoing
from crashsweep.wire.stream import Stream
from tests.toy_store.broker import Client


class Toy(Store):
    name = prefix = "toy"
    aliases = ("plaything",)
    program = Program(("toy-server",), r"toy ([\d.]+)", (1,), package="", image="toy", tag="1")
    abilities = frozenset({"crash"})
    scrubbed = ("TOY_PASSWORD",)
    language = "LIST"
    colors = ("#123456", "#abcdef")

    def url(self, port, **login):
        return f"toy://127.0.0.1:{port}"

    def parse_query(self, text):
        return Query(self.name, text, words=frozenset([text]))

    def server(self, service, host, *, rewinds):
        return ToyServer(service, host)


class ToyFramer(Framer):
    def __init__(self):
        self._client, self._server, self._calls = (
            Stream("toy", "client"),
            Stream("toy", "server"),
            {},
        )

    def from_client(self, data):
        pieces = []
        for raw, said in _lines(self._client, data):
            kind = "call" if "id" in said else "send"
            self._calls[said.get("id")] = message = Message((_command(said),), kind=kind)
            pieces.append(Outgoing(raw, message))
        return pieces

    def from_server(self, data):
        return [
            Incoming(raw, self._calls.pop(said["re"]), Reply("data", said["result"]))
            if "re" in said
            else Incoming(raw, Message((_command(said),), kind="push"), Reply("data", ""))
            for raw, said in _lines(self._server, data)
        ]

    def server_closed(self):
        return []


def _lines(stream, data):
    stream.feed(data)
    while (line := stream.line()) is not None:
        yield stream.take(), json.loads(line)


def _command(said):
    return Command(said["op"], tuple(said["args"]))


def describe(command):
    text = " ".join([command.text, *command.args])
    return Description(command.text, command.text, text, data_of(command))


class ToyServer(HostedServer):
    title = "The toy"

    def start(self, seed=None):
        self.host.fill(None)
        self._boot()
        self._snapshots = {}
        if seed:
            present, self._snapshots = json.loads((seed / "toy.json").read_text())
            self._call("LOAD", present)

    def dialect(self):
        return Dialect(ToyFramer, describe)

    def export(self, seed):
        seed.mkdir(parents=True)
        (seed / "toy.json").write_text(json.dumps([self._call("DUMP"), self._snapshots]))

    def now(self):
        return self._call("TIME")

    def snapshot(self, name):
        self._snapshots[name] = self._call("DUMP")

    def restore(self, name):
        self.recover()
        self._call("LOAD", self._snapshots[name])

    def query(self, text):
        if text not in (lists := self._call("DUMP")):
            raise UsageError(f"the toy has no list {text!r}")
        return [[value] for value in lists[text]]

    def traces(self, ids, start):
        lists = self._call("DUMP").items()
        return sorted((name, value) for name, values in lists for value in values if value in ids)

    def contents(self, start):
        return {
            name: Stored([{"value": value} for value in values])
            for name, values in self._call("DUMP").items()
        }

    def _call(self, *words):
        with self._guard("answer"), closing(Client(Toy().url(self.host.address[1]))) as client:
            return client.call(*words)

    def _arguments(self):
        return ["serve", str(self.host.address[1]), self.host.data]

    def _answers(self):
        with suppress(OSError), closing(Client(Toy().url(self.host.address[1]))):
            return True
        return False

    def _hang_up(self):
        pass
