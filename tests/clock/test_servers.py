"""Postgres and Redis keep virtual time, in what they report and in how long they block."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from crashsweep.hosting.choose import open_backend
from crashsweep.model.target import Service
from crashsweep.stores.registry import STORES, server_on
from tests.clock.lab import Lab

Run = Callable[[str, str], str]


@pytest.fixture
def run_against(lab: Lab, folder: Path) -> Iterator[Run]:
    """Runs a client's source, with the server's `url` defined, and returns what it printed."""
    backend = open_backend("local", folder, virtual=lab.page.env("server"))
    started = []

    def run(name: str, source: str) -> str:
        started.append(server := server_on(backend, Service(name)))
        with lab.page.flowing():
            server.start()
        url = STORES[name].url(server.host.address[1])
        return lab.finish(lab.start(sys.executable, "-c", f"url = {url!r}\n{source}"))

    yield run
    for server in started:
        server.stop()
    backend.close()


def test_redis_blocks_and_expires_keys_in_virtual_time(lab: Lab, run_against: Run) -> None:
    source = (
        "import redis\n"
        "client = redis.from_url(url, socket_timeout=31)\n"
        "client.set('short', 1, ex=20); client.set('long', 1, ex=40)\n"
        "print(client.blpop('empty', 30), client.get('short'), client.ttl('long'))"
    )
    assert run_against("redis", source) == "None None 10"


def test_postgres_sleeps_and_cancels_in_virtual_time(lab: Lab, run_against: Run) -> None:
    source = (
        "import psycopg\n"
        "db = psycopg.connect(url, autocommit=True)\n"
        "now = lambda: db.execute('select now()').fetchone()[0]\n"
        "start = now()\n"
        "db.execute('select pg_sleep(10)')\n"
        "db.execute('set statement_timeout = 20000')\n"
        "try: db.execute('select pg_sleep(1000)')\n"
        "except psycopg.errors.QueryCanceled: print((now() - start).seconds)"
    )
    assert run_against("postgres", source) == "30"
