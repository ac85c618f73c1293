"""A real server, and PyMongo through the framer."""

import time
import uuid
from contextlib import closing, contextmanager
from datetime import UTC, datetime

import pytest
from bson import Int64, ObjectId
from pymongo import MongoClient

from crashsweep.hosting.choose import open_backend
from crashsweep.model.errors import UsageError
from crashsweep.model.target import Service
from crashsweep.model.thresholds import MAX_ROWS
from crashsweep.stores.mongodb.commands import command_of, describe
from crashsweep.stores.mongodb.documents import MSG, framed
from crashsweep.stores.mongodb.finds import Find
from crashsweep.stores.mongodb.framer import MongodbOpening
from crashsweep.stores.mongodb.server import MongodbServer
from crashsweep.stores.registry import STORES
from tests.servers import open_folder
from tests.stores.contract import JOB, tapped

STORE = STORES["mongodb"]


@pytest.fixture(scope="module")
def running():
    """It keeps time as on the virtual clock, so a test can say what time it is."""
    with open_folder() as folder, closing(open_backend("local", folder)) as backend:
        service = Service("mongodb")
        server = MongodbServer(
            service, backend.host(STORE.program, service), STORE.parts(), rewinds=True
        )
        backend.at_close(server.stop)
        server.start()
        server.snapshot("empty")
        yield server


@pytest.fixture
def server(running):
    running.restore("empty")
    return running


@contextmanager
def relayed(server, fails=lambda message: False, **login):
    dialect, names = server.dialect(), []
    with (
        tapped(server.host.address, dialect.framer, fails) as (port, _, answered),
        MongoClient(
            STORE.url(port, **login), uuidRepresentation="standard", replicaSet="rs0"
        ) as client,
    ):
        yield client.app, names
        assert client.primary == ("127.0.0.1", port)
    names += (f"{dialect.describe('', m).name}: {reply.kind}" for m, reply in answered)


def in_a_transaction(db):
    def write(session):
        db.orders.insert_one({"_id": JOB}, session=session)
        db.stock.update_one({}, {"$inc": {"units": -1}}, upsert=True, session=session)

    with db.client.start_session() as session:
        session.with_transaction(write)


def test_a_commit_is_named_for_its_writes_and_a_conflict_runs_them_again(server):
    conflicts = iter([True])
    with relayed(server, lambda m: "stock" in m.commands[0].text and next(conflicts, False)) as (
        db,
        names,
    ):
        in_a_transaction(db)
    assert names[:2] == ["insert orders: data", "update stock: error"]
    assert names[-1] == "COMMIT (insert orders, update stock): data"
    assert server.query("stock.find({}, {units: 1})") == [[-1]]


@pytest.mark.slow
def test_a_retryable_write_gets_past_an_election(server):
    elections = iter([True])
    with relayed(server, lambda _: next(elections, False), user="crashsweep") as (db, names):
        db.orders.insert_one({"_id": JOB})
    assert names == ["insert orders: error", "insert orders: data"]


def test_a_change_stream_and_a_binary_id_are_seen_as_text(server):
    key = uuid.uuid4()
    with relayed(server) as (db, names), db.orders.watch() as stream:
        db.orders.insert_one({"_id": key})
        assert stream.next()["documentKey"] == {"_id": key}
    assert "getMore orders: data" in names
    assert server.traces([str(key)], {}) == [("orders", f'{{"_id": "{key}"}}')]
    assert server.query(f"db.orders.find({{_id: UUID('{key}')}})") == [[{"_id": str(key)}]]


def test_a_restore_puts_back_types_order_and_indexes(server):
    documents = [{"_id": n, "n": Int64(n), "id": ObjectId()} for n in (3, 1, 2)]
    with relayed(server) as (db, _):
        db.orders.insert_many(documents)
        db.orders.create_index("n", unique=True)
        db.big.insert_many({"_id": n} for n in range(MAX_ROWS + 5))
        db.create_collection("paid", viewOn="orders", pipeline=[])
        server.snapshot("setup")
        start = server.contents({})
        db.orders.delete_one({"_id": 3})
        db.orders.drop_indexes()
        db.big.update_one({"_id": 1}, {"$set": {"note": JOB}})
        db.big.delete_one({"_id": 2})
        db.client.other.extra.insert_one({})
        db.paid.drop()
        assert server.contents(start)["big"].rows == [
            {"count": MAX_ROWS + 4},
            {"_id": 1, "note": JOB},
        ]
        server.restore("setup")
        assert list(db.paid.find({"n": {"$type": "long"}}).hint([("$natural", 1)])) == documents
        assert db.orders.index_information()["n_1"]["unique"]
        assert (db.big.count_documents({}), db.big.find_one(1)) == (MAX_ROWS + 5, {"_id": 1})
        assert db.client.other.list_collection_names() == []
    server.contents({})


def test_a_job_is_found_in_a_big_collection_that_it_has_made(server):
    start = server.contents({})
    with relayed(server) as (db, _):
        db.made.insert_many({"_id": n, "note": JOB * (n == 7)} for n in range(MAX_ROWS + 5))
    assert not server.contents(start)["made"].whole
    assert [place for place, _ in server.traces([JOB], start)] == ["made"]


def pass_time(server, *moments):
    for moment in moments:
        if server.is_behind(moment):
            server.catch_up(moment)


def test_a_ttl_index_goes_by_the_time_that_it_is_told(server):
    now = time.time()
    with relayed(server) as (db, _):
        db.seen.create_index("at", expireAfterSeconds=600)
        db.seen.insert_one({"at": datetime.fromtimestamp(now, UTC)})
        pass_time(server, now, now + 590)
        assert db.seen.count_documents({}) == 1
        pass_time(server, now + 650)
        assert db.seen.count_documents({}) == 0


def test_a_transaction_that_is_left_open_ends_with_its_lifetime(server):
    with relayed(server) as (db, _), db.client.start_session() as session:
        db.create_collection("orders")
        session.start_transaction()
        db.orders.insert_one({"_id": 1}, session=session)
        pass_time(server, 0, 59)
        db.orders.insert_one({"_id": 2}, session=session)
        pass_time(server, 60)
        with pytest.raises(Exception, match="aborted"):
            session.commit_transaction()


def test_a_query_names_the_database_that_has_its_collection(server):
    with relayed(server) as (db, _):
        db.client.shop.orders.insert_one({"a": {"b": 1}})
    with pytest.raises(UsageError, match='set database = "shop"'):
        server.query("orders.find()")
    assert server.query("db.getSiblingDB('shop').orders.find({}, {'a.b': 1})") == [[1]]


def test_a_hello_whose_length_begins_as_tls_does_is_not_taken_for_it():
    hello = framed(MSG, bytes(0x0316 - 16))
    assert hello.startswith(b"\x16\x03")
    assert MongodbOpening().tls_from(hello) is None
    assert MongodbOpening().tls_from(b"\x16\x03\x01" + bytes(32)) == 0


def test_a_shape_has_what_a_write_looks_for_and_not_its_fields_or_the_size_of_its_batch():
    def shape(where, fields, times=1):
        updates = [{"q": where, "u": {"$set": fields}}] * times
        return describe(command_of({"update": "t", "updates": updates})).shape

    assert shape({"a": 1, "b": 2}, {"x": 1}) == shape({"b": 3, "a": 4}, {"x": 1, "y": 2}, times=2)
    assert shape({"a": 1}, {"x": 1}) != shape({"b": 1}, {"x": 1})


def test_a_find_is_read_as_the_shell_or_as_json_spells_it():
    shell = Find.parse("db.orders.find({_id: 7, note: 'a: \"b\"'}, {status: 1}).sort({at: -1});")
    json = Find.parse(
        'orders.find({"_id": 7, "note": "a: \\"b\\""}, {"status": 1}).sort({"at": -1})'
    )
    assert (shell, shell.filter) == (json, {"_id": 7, "note": 'a: "b"'})
    for text in (
        "orders.drop()",
        "orders.find(7)",
        "orders.find({a: })",
        "orders.find({}, {}, {})",
    ):
        with pytest.raises(ValueError, match=r"orders\.find\(\{_id"):
            STORE.parse_query(text)
