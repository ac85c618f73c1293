import queue
import socket
from pathlib import Path

import httpx
import pytest

from crashsweep.model.target import Target
from crashsweep.provider.ledger import Ledger
from crashsweep.provider.server import ProviderServer

EPOCH = 1_800_000_000


class Bench:
    """A provider on loopback, with a clock and timers that the test moves."""

    def __init__(self, target):
        self.target = target
        self.now = 0.0
        self.timers = queue.Queue()
        self.ledger = Ledger(target, lambda: self.now, lambda: EPOCH + self.now)
        self.server = ProviderServer(self.ledger, target, lambda *timer: self.timers.put(timer))
        self.url = "http://{}:{}".format(*self.server.http_address)
        self.http = httpx.Client(base_url=self.url, trust_env=False, verify=False, timeout=30)

    @property
    def calls(self):
        return self.ledger.calls

    @property
    def outcomes(self):
        return [call.outcome for call in self.calls]

    def post(self, path="/charges", key=None, **fields):
        return self.http.post(path, json=fields, headers={"Idempotency-Key": key} if key else {})

    def connect(self):
        return socket.create_connection(self.server.http_address, timeout=30)

    def reset(self, refuse=None):
        self.server.reset()
        self.ledger.reset(refuse or {})

    def close(self):
        self.http.close()
        self.server.stop()


@pytest.fixture
def target(tmp_path):
    def build(*routes, **settings):
        path = Path(tmp_path, "crashsweep.toml")
        return Target(path, ("worker",), ("enqueue",), (), routes=routes, **settings)

    return build


@pytest.fixture
def serve(target):
    benches = []

    def start(*routes, **settings):
        benches.append(Bench(target(*routes, **settings)))
        return benches[-1]

    yield start
    for bench in benches:
        bench.close()
