"""In a large database, only what was written is read and put back. No write may be missed."""

import pytest

from crashsweep.stores.postgres import files, reads
from crashsweep.stores.postgres.client import Client
from tests.servers import connect, sql

JOB = "482913057"
SCHEMA = f"""
    create table ballast as select n, repeat('x', 500) from generate_series(1, 6000) n;
    create table quiet as select 'before {JOB}' as note;
    create type mood as enum ('calm');
    create table orders (id serial primary key, note text, mood mood default 'calm');
    create table lines (parent int references orders on delete cascade, note text);
    create table audit (note text);
    create table inbox (note text);
    create unlogged table cache (note text);
    create table events (n int, note text) partition by list (n);
    create table events_1 partition of events for values in (1);
    create table events_2 partition of events for values in (2);
    alter table audit add gone int; alter table audit drop gone;
    create function jot() returns int language sql as
        $$insert into audit values ('{JOB}') returning 1$$;
    create function copy_it() returns trigger language plpgsql as
        $$begin insert into audit values (new.note); return null; end$$;
    create trigger copied before insert on inbox for each row execute function copy_it();
    insert into orders (note) values ('setup');
    insert into lines values (1, 'line of {JOB}');
    insert into cache values ('setup');
    insert into events values (1, 'event of {JOB}');
"""
WRITE = f"insert into audit values ('{JOB}')"
WRITES = {
    "insert": [WRITE],
    "update": [f"update orders set note = '{JOB}'"],
    "big table": [f"update ballast set repeat = '{JOB}' where n = 7"],
    "toast": [
        f"update orders set note = (select string_agg(md5(n::text), '') || '{JOB}' from ballast)"
    ],
    "trigger": [f"insert into inbox values ('{JOB}')"],
    "function": ["select jot()"],
    "cascade": ["delete from orders"],
    "truncate": ["truncate lines"],
    "asynchronous": ["set synchronous_commit = off", WRITE],
    "unlogged": [f"update cache set note = '{JOB}'"],
    "partition": ["update events set n = 2"],
    "detach": ["alter table events detach partition events_1"],
    "new table": [f"create table extra as select '{JOB}' as note"],
    "drop": ["drop table quiet"],
    "rename": ["alter table quiet rename to loud"],
    "new column": [f"alter table orders add other text default '{JOB}'"],
    "enum": [f"alter type mood rename value 'calm' to '{JOB}'"],
    "rewritten table": ["vacuum full audit", WRITE],
    "rewritten catalog": ["vacuum full pg_class", "checkpoint", "alter table quiet rename to loud"],
    "vacuum": ["delete from lines", "vacuum lines"],
    "evicted": [
        WRITE,
        "insert into lines select null, repeat('y', 1000) from generate_series(1, 80000)",
    ],
}


def look(server, start):
    return server.traces([JOB], start), server.contents(start)


def whole_look(server, start):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(server, "_memory", lambda _: None)
        return look(server, start)


def printed(server, command):
    """The server runs it, since its files may be in a container."""
    with connect(server, dbname="postgres") as session:
        session.execute("create temp table printed (line text)")
        session.execute(f"copy printed from program '{command}'")
        return [line for (line,) in session.execute("select line from printed")]


def differences(server):
    """What `diff` finds between the database's files and those of the snapshot's template."""
    [database] = server._snapshots["large"]["databases"]
    oids = dict(sql(server, "select datname, oid from pg_database", dbname="postgres"))
    folders = f"base/{oids['app']} base/{oids[database['template']]}"
    lines = printed(server, f"diff -rq {folders} 2>&1; true")
    # A cache, which the restore's own session makes.
    return [line for line in lines if "pg_internal.init" not in line]


@pytest.fixture(scope="module")
def large(stores):
    server = stores("postgres")
    sql(server, SCHEMA)
    server.snapshot("large")
    return server


@pytest.fixture
def start(large):
    """The contents as restored. Each table's answers are remembered by now."""
    large.restore("large")
    start = large.contents({})
    look(large, start)
    return start


@pytest.fixture
def asked(monkeypatch):
    """Every statement that the harness sends."""
    texts, run = [], Client.run

    def recorded(self, text, **values):
        texts.append(text)
        return run(self, text, **values)

    monkeypatch.setattr(Client, "run", recorded)
    return texts


def test_a_table_that_was_only_read_is_not_read_again(large, start, asked):
    for _ in range(2):
        large.restore("large")
        sql(large, f"select * from quiet, ballast; {WRITE}")
        sql(large, "checkpoint")
        traces, _ = look(large, start)
        assert [place for place, _ in traces] == ["audit", "events", "lines", "quiet"]
    assert [text for text in asked if "audit" in text]
    assert not [text for text in asked if "quiet" in text or "ballast" in text]


def test_a_file_that_was_not_written_is_not_copied(large, start, asked):
    [(node,)] = sql(large, "select pg_relation_filenode('ballast')")
    sql(large, f"select count(*) from ballast; {WRITE}")
    large.restore("large")
    assert differences(large) == []
    assert not [text for text in asked if "cp " in text and f" {node} " in text]
    assert [text for text in asked if "cp " in text]


@pytest.mark.parametrize("then", ["nothing", "checkpoint"])
@pytest.mark.parametrize("way", WRITES)
def test_a_write_is_seen_and_undone(large, start, way, then):
    before = look(large, start)
    with connect(large) as worker:
        for statement in WRITES[way] + ["checkpoint"] * (then == "checkpoint"):
            worker.execute(statement)

    assert before != look(large, start) == whole_look(large, start)

    large.restore("large")
    assert differences(large) == []
    assert before == look(large, start) == whole_look(large, start)
    assert sql(large, "insert into orders default values returning id") == [(2,)]


def test_a_write_is_seen_when_it_commits_and_not_before(large, start):
    before = look(large, start)
    with connect(large) as worker:
        worker.execute(f"begin; {WRITE}")
        sql(large, "checkpoint")
        assert look(large, start) == before
        worker.execute("commit")
    assert before != look(large, start) == whole_look(large, start)


def test_a_commit_in_the_midst_of_a_look_is_seen_whole(large, start, monkeypatch):
    sql(large, "update lines set note = note")
    written = files.Files.written

    def overtaken(*arguments):
        monkeypatch.undo()
        found = written(*arguments)
        sql(large, f"delete from lines; {WRITE}")
        return found

    monkeypatch.setattr(files.Files, "written", overtaken)
    assert [place for place, _ in large.traces([JOB], start)] == ["audit", "events", "quiet"]


def test_a_look_does_not_flush_an_asynchronous_commit(large, start):
    with connect(large) as worker:
        worker.execute(f"set synchronous_commit = off; begin; {WRITE}; commit")
        flushed = "select pg_current_wal_flush_lsn()"
        before = worker.execute(flushed).fetchall()
        look(large, start)
        assert worker.execute(flushed).fetchall() == before


def test_a_locked_table_is_not_answered_from_memory(large, start):
    with connect(large) as worker:
        worker.execute("begin; lock table quiet")
        assert ("quiet", reads.LOCKED) in large.traces([JOB], start)
        assert look(large, start) == whole_look(large, start)


def test_another_database_of_the_same_name_is_not_answered_from_memory(large, start):
    sql(large, "alter database app allow_connections false", dbname="postgres")
    large._drop_clients()
    sql(large, "alter database app rename to former", dbname="postgres")
    sql(large, "create database app", dbname="postgres")
    assert look(large, start) == ([], {})
    large.restore("large")
    assert large.contents(start) == start


def test_another_snapshot_has_answers_and_files_of_its_own(large, start):
    sql(large, WRITE)
    large.snapshot("later")
    for name, rows in (("later", 1), ("later", 1), ("large", 0), ("later", 1)):
        large.restore(name)
        assert len(large.contents(start)["audit"].rows) == rows


@pytest.mark.parametrize("lack", ["_BUFFERS", "_BACKDATE"])
def test_a_host_without_the_means_has_everything_read_and_copied(large, start, monkeypatch, lack):
    monkeypatch.setattr(files, lack, "no_such_thing")
    for name in ("empty", "large", "large"):
        large.restore(name)
    sql(large, WRITE)
    assert large.contents(start)["audit"].rows == [{"note": JOB}]
    large.restore("large")
    assert large.contents(start) == start


def test_nothing_is_installed_in_the_database(large, start):
    assert sql(large, "select 1 from pg_proc where proname ~ 'buffer(s|cache)$'") == []
    assert sql(large, "select extname from pg_extension") == [("plpgsql",)]


def test_a_write_in_another_tablespace_is_seen_and_undone(large, start):
    with connect(large) as worker:
        worker.execute("set allow_in_place_tablespaces = on")
        worker.execute("create tablespace far location ''")
        worker.execute("alter table audit set tablespace far")
    large.snapshot("later")
    for _ in range(2):
        large.restore("later")
        assert large.contents(start)["audit"].rows == []
        sql(large, WRITE)
        assert large.contents(start)["audit"].rows == [{"note": JOB}]
    large.restore("large")
    large.snapshot("later")
    sql(large, "drop tablespace far")


def test_a_write_is_seen_after_the_app_has_ended_our_sessions(large, start):
    large._session().close()
    sql(large, WRITE)
    assert large.contents(start)["audit"].rows == [{"note": JOB}]


def test_a_crash_hides_no_write_and_brings_back_none_of_an_earlier_trial(large, start):
    sql(large, "delete from lines")
    large.restore("large")
    sql(large, WRITE)
    large.crash()
    large.recover()
    found = large.contents(start)
    assert (found["audit"].rows, found["cache"].rows) == ([{"note": JOB}], [])
    assert found["lines"] == start["lines"]
    for _ in range(2):
        large.restore("large")
        found = large.contents(start)
        assert (found["audit"].rows, found["cache"].rows) == ([], [{"note": "setup"}])
