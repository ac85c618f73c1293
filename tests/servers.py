"""Real servers on whichever backend the folder's `backend_name` fixture names."""

import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from crashsweep.hosting import toxiproxy
from crashsweep.hosting.choose import open_backend
from crashsweep.model.errors import CannotRun
from crashsweep.model.target import Service
from crashsweep.relay.toxiproxy import open_network
from crashsweep.stores.registry import STORES, server_on

ROOT = Path(__file__).parents[1]


@contextmanager
def open_folder():
    # Postgres does not run as root, and no other user can enter pytest's own folders.
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


def started(backend, service, seed=None):
    server = server_on(backend, service)
    server.start(seed)
    return server


def connect(server, **options):
    return psycopg.connect(
        STORES["postgres"].url(server.host.address[1]), autocommit=True, **options
    )


def sql(server, text, **options):
    with connect(server, **options) as session:
        cursor = session.execute(text)
        return cursor.fetchall() if cursor.description else None


def client(server, database=0):
    retry = Retry(NoBackoff(), 0)
    return redis.Redis(*server.host.address, database, retry=retry, decode_responses=True)


def mysql_session(url, **options):
    """In the clear, since only the relay would end TLS."""
    import pymysql

    at = urlsplit(url)
    login = {"user": at.username, "password": at.password, "database": at.path[1:]}
    options = {"autocommit": True, "ssl_disabled": True, **options}
    return pymysql.connect(host=at.hostname, port=at.port, **login, **options)


def sqs_client(url):
    import boto3

    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    return boto3.client("sqs", "us-east-1", endpoint_url=url, **keys)


@pytest.fixture
def folder():
    with open_folder() as folder:
        yield folder


@pytest.fixture(scope="module")
def backend(backend_name):
    with open_folder() as folder, closing(open_backend(backend_name, folder)) as backend:
        yield backend


@pytest.fixture(scope="module")
def stores(backend):
    """Gives each store empty, and starts it only for the first test that asks."""
    running = {}

    def empty(name):
        if name not in running:
            running[name] = started(backend, Service(name))
            running[name].snapshot("empty")
        running[name].restore("empty")
        return running[name]

    return empty


@pytest.fixture
def postgres(stores):
    return stores("postgres")


@pytest.fixture
def redis_server(stores):
    return stores("redis")


@pytest.fixture
def network(backend):
    toxiproxy.provide("auto", print)
    try:
        network = open_network(backend, "toxiproxy")
    except CannotRun as error:
        pytest.skip(str(error))
    yield network
    network.stop()


def produce(servers, topic, *values, **settings):
    from confluent_kafka import Producer

    failures, producer = [], Producer({"bootstrap.servers": servers, **settings})
    for value in values:
        producer.produce(topic, value, on_delivery=lambda error, _: failures.append(error))
    producer.flush()
    producer.close()
    assert failures == [None] * len(values)
