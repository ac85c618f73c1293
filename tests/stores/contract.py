"""What every `Store` must do. A store's tests subclass `StoreContract`, and give it a client."""

import select
import socket
import threading
import time
from contextlib import closing, contextmanager, suppress

import pytest

from crashsweep.hosting.choose import open_backend
from crashsweep.model.errors import UsageError
from crashsweep.model.target import Service
from crashsweep.stores.registry import STORES, server_on
from crashsweep.wire.framer import WireError
from tests.servers import open_folder

JOB, OTHER = "482913057", "719204366"


class StoreContract:
    name: str
    # A query that gives a row for each value written, and one that the server must refuse.
    reading: str
    broken: str
    # What `write` raises when the server refuses it.
    refusal: type[Exception]
    # How finely it tells the time.
    resolution = 0.001

    def write(self, url, value):
        """Store the value durably, as an application would."""
        raise NotImplementedError

    @pytest.fixture(scope="class")
    @classmethod
    def running(cls):
        with started(Service(cls.name)) as (backend, server):
            cls().put(server, "first")
            server.snapshot("setup")
            yield backend, server

    @pytest.fixture
    def server(self, running):
        running[1].restore("setup")
        return running[1]

    def put(self, server, value):
        """Through its framer, since a store may learn from the wire."""
        with tapped(server.host.address, server.dialect().framer) as (port, _, _):
            self.write(STORES[self.name].url(port), value)

    def values(self, server):
        query = STORES[self.name].parse_query(self.reading)
        return sorted(row[0] for row in server.query(query.text))

    def test_a_restore_undoes_whatever_a_trial_did(self, server):
        self.put(server, JOB)
        assert self.values(server) == [JOB, "first"]
        if "refuse writes" in STORES[self.name].abilities:
            server.refuse_writes(True)
        server.crash()
        server.restore("setup")
        self.put(server, OTHER)
        assert self.values(server) == [OTHER, "first"]

    def test_another_lane_starts_from_an_export_with_its_snapshots(self, running, server):
        backend, _ = running
        self.put(server, JOB)
        server.export(backend.folder / "seed")
        copy = server_on(backend, Service(self.name))
        copy.start(backend.folder / "seed")
        assert self.values(copy) == [JOB, "first"]
        copy.restore("setup")
        assert (self.values(copy), self.values(server)) == (["first"], [JOB, "first"])
        for _ in range(2):
            copy.stop()
        assert not copy.host.alive()

    def test_a_job_is_found_by_its_id_and_a_write_shows_in_the_contents(self, server):
        start = server.contents({})
        assert server.traces([JOB], {}) == []
        self.put(server, JOB)
        [(place, text)] = server.traces([JOB], {})
        assert JOB in text
        assert server.traces([OTHER], {}) == server.traces([], {}) == []
        assert JOB in repr(server.contents(start)[place].rows)
        assert JOB not in repr(start)

    def test_it_can_do_what_it_says_that_it_can(self, server):
        abilities, address = STORES[self.name].abilities, server.host.address
        if "refuse writes" in abilities:
            server.refuse_writes(True)
            with pytest.raises(self.refusal):
                self.put(server, OTHER)
            assert self.values(server) == ["first"]
            server.refuse_writes(False)
        self.put(server, JOB)
        for ability, left in (("crash", [JOB, "first"]), ("lose data", [])):
            if ability in abilities:
                server.crash(keep_data=bool(left))
                assert not server.host.alive()
                server.recover()
                assert (self.values(server), server.host.address) == (left, address)

    def test_it_tells_the_time_and_blames_a_bad_query_on_the_user(self, server):
        before, told, after = time.time(), server.now(), time.time()
        assert before - self.resolution <= told <= after + 0.001
        with pytest.raises((UsageError, ValueError)):
            server.query(STORES[self.name].parse_query(self.broken).text)

    def test_its_dialect_follows_a_real_client_and_leaves_the_id_out_of_the_shape(self, server):
        dialect, writes = server.dialect(), {}
        for job in (JOB, OTHER):
            with tapped(server.host.address, dialect.framer) as (port, sent, answered):
                self.write(STORES[self.name].url(port), job)
            assert {m.id for m in sent if m.kind == "call"} == {m.id for m, _ in answered}
            said = (dialect.describe(self.name, message) for message in sent)
            [writes[job]] = (each for each in said if job in each.data)
        assert self.values(server) == [JOB, OTHER, "first"]
        assert writes[JOB].shape == writes[OTHER].shape
        assert writes[JOB].name.startswith(f"{self.name} ")
        assert not writes[JOB].reads


@contextmanager
def started(service):
    with open_folder() as folder, closing(open_backend("local", folder)) as backend:
        server = server_on(backend, service)
        server.start()
        yield backend, server


@contextmanager
def tapped(address, new_framer, fails=lambda message: False):
    """A port, of whose connections only what the framer hands on is forwarded.

    A message that `fails` gets the passing error of its store.
    """
    sent, answered, threads, errors, lock = [], [], [], [], threading.Lock()

    def from_client(framer, data):
        for piece in framer.from_client(data):
            sent.extend(filter(None, [piece.message]))
            if piece.message and fails(piece.message):
                yield framer.failing(piece).instead
            else:
                yield piece.data
                framer.forwarded(piece)

    def from_server(framer, data):
        for piece in framer.from_server(data):
            answered.extend([(piece.message, piece.reply)] if piece.message else [])
            yield piece.data

    def carry(client):
        framer = new_framer()
        framer.reached_at(port)
        with client, socket.create_connection(address) as server, suppress(ConnectionError):
            ways = {client: (from_client, server), server: (from_server, client)}
            while data := (source := select.select(list(ways), [], [])[0][0]).recv(65536):
                read, sink = ways[source]
                try:
                    with lock:
                        data = b"".join(read(framer, data))
                except WireError as error:
                    errors.append(error)
                    break
                sink.sendall(data)
        with lock:
            framer.ended()

    def accept():
        with suppress(OSError):
            while True:
                threads.append(
                    threading.Thread(target=carry, args=listener.accept()[:1], daemon=True)
                )
                threads[-1].start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        (accepting := threading.Thread(target=accept, daemon=True)).start()
        yield port, sent, answered
        listener.shutdown(socket.SHUT_RDWR)
        accepting.join()
    for thread in threads:
        thread.join()
    assert not errors
