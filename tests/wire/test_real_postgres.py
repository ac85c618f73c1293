from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import psycopg
import pytest
from psycopg.types.json import Jsonb

from crashsweep.model.exchange import Command, Reply
from crashsweep.stores.registry import STORES
from tests.wire.talk import SERVER, texts

STORE = "postgres"
ID = "0b0e7a52-6d0f-4f7e-9c53-0c4a3f6b1d29"


@pytest.fixture
def direct(server):
    with psycopg.connect(
        STORES["postgres"].url(server.host.address[1]), autocommit=True
    ) as connection:
        connection.execute("drop table if exists jobs; create table jobs (id int primary key)")
        yield connection


@pytest.fixture
def db(tap, direct):
    with psycopg.connect(tap.url, autocommit=True) as connection:
        yield connection


def test_simple_and_extended_queries_in_a_transaction(tap, db):
    with db.transaction():
        db.execute("insert into jobs values (%s)", [482913057])
        db.execute("select id from jobs where false")
    db.execute("")
    insert, select, commit = tap.requests
    assert insert.commands == (Command("insert into jobs values ($1)", ("482913057",)),)
    assert (insert.pending, select.pending, commit.closes) == (True, True, "COMMIT")
    assert commit.commands == insert.commands + select.commands
    assert [reply.summary for reply in tap.replies] == ["INSERT 1", "0 rows", "COMMIT"]


def test_a_statement_reads_the_same_once_the_driver_prepares_it(tap, db):
    db.prepared_max = 1
    for sql in ("select %s", "select %s + 0"):
        for _ in range(8):
            db.execute(sql, [7])
    assert [texts(r) for r in tap.requests] == [["select $1"]] * 8 + [["select $1 + 0"]] * 8
    assert set(tap.replies) == {Reply("data", "1 row", ("7",))}


@pytest.mark.parametrize("form", ["%t", "%b"])
def test_values_read_the_same_in_both_formats(tap, db, form):
    values = {
        "-482913057": -482913057,
        "1.5": 1.5,
        "12345.0670": Decimal("12345.0670"),
        ID: UUID(ID),
        "é": "é",
        "job \\xff": b"job \xff",
        '{"job": 7}': Jsonb({"job": 7}),
        "t": True,
        "2026-01-02": date(2026, 1, 2),
        "2026-01-02 03:04:05": datetime(2026, 1, 2, 3, 4, 5),
        "{{1,2},{3,NULL}}": [[1, 2], [3, None]],
        "NULL": None,
    }
    sql = "select " + ", ".join([form] * len(values))
    db.execute(sql, list(values.values()), binary=form == "%b")
    assert tap.requests[0].commands[0].args == tuple(values)
    assert tap.replies[0].values == tuple(values)


def test_composites_and_zoned_times_are_decoded(tap, db):
    sql = "select row(7, 'a'::text, array[8]), array[j], %b from (select 9) j"
    db.execute(sql, [datetime(2026, 1, 2, tzinfo=UTC)], binary=True)
    assert tap.replies[0].values == ("(7,a,{8})", "{(9)}", "2026-01-02 00:00:00+00")


def test_a_pipeline_gets_results_before_its_sync(tap, db):
    with db.pipeline():
        assert db.execute("insert into jobs values (1) returning id").fetchone() == (1,)
        assert tap.requests == []
        db.execute("insert into jobs values (2)")
    assert [len(request.commands) for request in tap.requests] == [2]


def test_a_pipeline_that_fails_leaves_the_connection_in_step(tap, db):
    with pytest.raises(psycopg.errors.UniqueViolation), db.transaction():
        db.cursor().executemany("insert into jobs values (%s)", [[1], [1], [2]])
    db.execute("select 1")
    assert tap.replies[0].summary.startswith("23505")
    assert [(r.closes, r.pending) for r in tap.requests[-2:]] == [
        ("ROLLBACK", False),
        (None, False),
    ]


def test_copy_in_and_out(tap, db):
    with pytest.raises(psycopg.errors.UndefinedTable), db.cursor().copy("copy nope from stdin"):
        pass
    with db.cursor().copy("copy jobs from stdin") as copy:
        copy.write_row([482913057])
    with db.cursor().copy("copy jobs to stdout") as copy:
        assert list(copy.rows()) == [("482913057",)]
    assert tap.requests[0].commands == (Command("copy jobs from stdin", ("482913057\n",)),)
    assert tap.replies == [Reply("data", "COPY 1"), Reply("data", "COPY 1", ("482913057\n",))]


def test_a_notification_reaches_an_idle_listener(tap, db, direct):
    db.execute("listen jobs")
    direct.execute("notify jobs, 'wake'")
    assert [note.payload for note in db.notifies(stop_after=1)] == ["wake"]
    assert len(tap.requests) == 1


def test_a_cancel_request_passes_on_its_own_connection(tap, db, direct):
    direct.execute("select pg_advisory_lock(1)")
    with ThreadPoolExecutor() as pool:
        blocked = pool.submit(db.execute, "select pg_advisory_lock(1)")
        while not direct.execute("select 1 from pg_locks where not granted").fetchone():
            assert not blocked.done()
        db.cancel_safe()
        assert isinstance(blocked.exception(), psycopg.errors.QueryCanceled)
    assert tap.replies[0].summary.startswith("57014")
    assert tap.talks[1].requests == []


def test_scram_is_passed_through(tap, direct):
    direct.execute("create role scram login password 'pw'")
    rules = Path(direct.execute("show hba_file").fetchone()[0])
    rules.write_text("host all scram 127.0.0.1/32 scram-sha-256\n" + rules.read_text())
    loaded = direct.execute("select pg_conf_load_time(), pg_reload_conf()").fetchone()[0]
    while direct.execute("select pg_conf_load_time()").fetchone()[0] == loaded:
        pass
    with psycopg.connect(tap.url, user="scram", password="pw", autocommit=True) as db:
        db.execute("select 1")
    assert b"SCRAM-SHA-256" in tap.talks[0].said(SERVER)
    assert [texts(request) for request in tap.requests] == [["select 1"]]
