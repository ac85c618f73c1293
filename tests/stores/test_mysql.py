"""Against MySQL and, where this machine has it, MariaDB."""

from dataclasses import replace

import pymysql
import pytest

from crashsweep.hosting import binaries
from crashsweep.model.errors import UsageError
from crashsweep.model.target import Service
from crashsweep.model.thresholds import MAX_ROWS
from crashsweep.stores.mysql.contents import LOCKED
from crashsweep.stores.registry import STORES, programs, service_of
from tests.servers import mysql_session, started

pytestmark = pytest.mark.slow
JOB = "482913057"
SCHEMA = """
    create table orders (id int auto_increment primary key, note text, doc json, raw blob,
        part float, flags bit(3), kind enum('a', 'b'), at timestamp(6) null,
        size int as (length(note)));
    create table notes (order_id int,
        foreign key (order_id) references orders (id) on delete cascade);
    create trigger noted after insert on orders for each row insert into notes values (new.id);
    create view b_view as select id from orders;
    create view a_view as select id from b_view;
    create procedure tidy() delete from orders;
    insert into orders (note, doc, raw, part, flags, kind, at) values
        ('naïve ''\\\\ 💳', '{"a": [1, "é"]}', x'00ff', 1.2345678, b'101', 'b', now(6)),
        (null, null, '', null, null, null, null);
    create database other;
    create table other.legacy (n int) engine = myisam;
    create user clerk identified by 'secret';
    grant select on app.* to clerk
"""
EVERYTHING = (
    "select *, part + 0e0 from orders",
    "select * from notes",
    "select * from a_view",
    "select * from other.legacy",
)


@pytest.fixture(scope="module", params=["mysql", "mariadb"])
def running(backend, request):
    [(program, service)] = programs([service_of(request.param)])
    if not (program.package or binaries.find(program, service)):
        pytest.skip(f"this machine has no {request.param}")
    server = started(backend, service)
    sql(server, SCHEMA)
    server.snapshot("setup")
    return server


@pytest.fixture
def server(running):
    running.restore("setup")
    return running


def connect(server, **login):
    url = STORES["mysql"].url(server.host.address[1], **login)
    return mysql_session(url, client_flag=pymysql.constants.CLIENT.MULTI_STATEMENTS)


def run(session, text):
    with session.cursor() as cursor:
        cursor.execute(text)
        return cursor.fetchall()


def sql(server, text, **login):
    with connect(server, **login) as session:
        return run(session, text)


@pytest.mark.parametrize(
    "damage",
    [
        "call tidy()",
        "insert into orders () values (); insert into other.legacy values (1)",
        "update orders set note = upper(note)",
        "begin; insert into orders () values (); rollback",
        "drop view b_view; alter table orders add extra int; drop trigger noted; drop user clerk",
        "drop database other; create table stray (n int); drop procedure tidy",
    ],
)
def test_a_restore_puts_back_rows_counters_and_definitions(server, damage):
    before = [sql(server, text) for text in EVERYTHING]
    sql(server, damage)
    server.restore("setup")
    assert [sql(server, text) for text in EVERYTHING] == before
    assert "stray" not in server.contents({})
    sql(server, "insert into orders () values ()")
    assert sql(server, "select * from notes order by 1") == ((1,), (2,), (3,))
    sql(server, "call tidy()")


def test_another_lane_has_all_that_setup_made(backend, server):
    server.export(seed := backend.folder / f"seed-{id(server)}")
    copy = started(backend, server._service, seed)
    assert [sql(copy, text) for text in EVERYTHING] == [sql(server, text) for text in EVERYTHING]
    assert len(sql(copy, "select * from notes", user="clerk", password="secret")) == 2
    copy.stop()


def test_of_a_big_table_only_the_new_rows_are_read_and_put_back(server):
    many = ", ".join(f"({n})" for n in range(MAX_ROWS + 1))
    sql(server, f"insert into other.legacy values {many}")
    server.snapshot("big")
    start = server.contents({})
    sql(
        server,
        f"update other.legacy set n = {JOB} where n = 7; insert into other.legacy values (8)",
    )
    assert server.contents(start)["other.legacy"].rows == [
        {"count(*)": MAX_ROWS + 2},
        {"n": int(JOB)},
    ]
    assert server.traces([JOB], start) == [("other.legacy", f'{{"n": {JOB}}}')]
    server.restore("big")
    assert server.contents(start)["other.legacy"] is start["other.legacy"]


def test_a_look_waits_for_no_lock_and_sees_no_open_transaction(server):
    with connect(server) as one, connect(server) as other:
        run(one, f"begin; insert into orders (note) values ('{JOB}')")
        run(other, "select get_lock('leader', 0); lock tables other.legacy write")
        assert server.traces([JOB], {}) == [("other.legacy", LOCKED)]
        contents = server.contents({})
        assert contents["(named locks)"].rows == [{"lock": "leader"}]
        assert not contents["other.legacy"].whole
        server.restore("setup")
        assert "(named locks)" not in server.contents({})


def test_a_query_gives_plain_values_and_cannot_write(server):
    rows = server.query("select id, 1.50, flags, kind, null from orders where id = 1")
    assert rows == [[1, 1.5, 5, "b", None]]
    for text in (
        "delete from notes",
        "select 1; delete from notes",
        "truncate notes",
        "call tidy()",
    ):
        with pytest.raises(UsageError):
            server.query(text)
    assert server.query("select count(*) from notes") == [[2]]


def test_named_time_zones_are_known_even_after_a_crash(backend, running):
    settings = {"default-time-zone": "Asia/Kolkata"}
    server = started(backend, replace(running._service, settings=settings))
    for _ in range(2):
        assert server.query("select @@time_zone") == [["Asia/Kolkata"]]
        for utc, local in (("00:59:59", "01:59:59"), ("01:00:00", "03:00:00")):
            converted = f"convert_tz('2030-03-31 {utc}', 'UTC', 'Europe/Berlin')"
            assert server.query(f"select date_format({converted}, '%T')") == [[local]]
        server.crash()
        server.recover()
    server.stop()


def test_a_crash_empties_the_password_cache_and_a_restore_fills_it(server, monkeypatch):
    if server._service.flavour:
        pytest.skip("MariaDB has no such cache")
    monkeypatch.setattr(pymysql._auth, "_have_cryptography", False)
    server.crash()
    server.recover()
    with pytest.raises(RuntimeError, match="cryptography"):
        connect(server)
    server.restore("setup")
    connect(server).close()


def test_a_misspelt_setting_is_named(backend):
    with pytest.raises(UsageError, match=r"(?s)settings.max_conections: .*unknown variable"):
        started(backend, Service("mysql", settings={"max_conections": "5"}))


def test_a_misspelt_time_zone_is_named(backend):
    with pytest.raises(UsageError, match=r"settings.default_time_zone: .*Europe/Berlim"):
        started(backend, Service("mysql", settings={"default_time_zone": "Europe/Berlim"}))
