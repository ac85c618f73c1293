"""Real servers, and a tap that puts a framer between them and a real client."""

import select
import socket
import tempfile
import threading
from contextlib import closing, suppress
from pathlib import Path

import pytest

from crashsweep.hosting.choose import open_backend
from crashsweep.model.target import Service
from crashsweep.stores.registry import STORES, server_on
from tests.wire.samples import FRAMERS
from tests.wire.talk import Talk, joined


class Tap:
    """Forwards only what the framer hands on, so a byte held wrongly stalls the client."""

    def __init__(self, server, store):
        self.talks = []
        self._errors = []
        self._address, self._framer = server.host.address, FRAMERS[store]
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._stop, self._stopped = socket.socketpair()
        self._threads = [threading.Thread(target=self._accept, daemon=True)]
        self._threads[0].start()
        self.url = STORES[store].url(self._listener.getsockname()[1])

    @property
    def requests(self):
        return self.talks[0].requests

    @property
    def replies(self):
        return self.talks[0].replies

    def _accept(self):
        while self._stopped not in select.select([self._listener, self._stopped], [], [])[0]:
            self.talks.append(Talk(self._framer()))
            args = (self._listener.accept()[0], self.talks[-1])
            self._threads.append(threading.Thread(target=self._pump, args=args, daemon=True))
            self._threads[-1].start()

    def _pump(self, client, talk):
        with client, socket.create_connection(self._address) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            try:
                with suppress(ConnectionError):
                    while self._forward(client, server, talk):
                        pass
            except Exception as error:
                self._errors.append(error)

    def _forward(self, client, server, talk):
        ready = select.select([client, server, self._stopped], [], [], 30)[0]
        assert ready, "the connection stalled"
        if ready[0] is self._stopped or not (data := ready[0].recv(2**16)):
            return False
        if ready[0] is client:
            server.sendall(joined(talk.client(data)))
        else:
            client.sendall(joined(talk.server(data)))
        return True

    def close(self):
        self._stop.close()
        for thread in self._threads:
            thread.join()
        self._listener.close()
        self._stopped.close()
        assert not self._errors
        for talk in self.talks:
            talk.check()


@pytest.fixture(scope="module")
def server(request):
    """The store that the module names as `STORE`."""
    # Postgres does not run as root, and no other user can enter pytest's own folders.
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o711)
        with closing(open_backend("local", Path(name))) as backend:
            server = server_on(backend, Service(request.module.STORE))
            server.start()
            yield server


@pytest.fixture
def tap(request, server):
    with closing(Tap(server, request.module.STORE)) as tap:
        yield tap
