import struct

import pytest

from crashsweep.model.exchange import Command, Message, Reply
from crashsweep.stores.postgres.framer import PostgresFramer
from crashsweep.stores.postgres.statements import statements
from crashsweep.wire.framer import Incoming, Outgoing, WireError
from tests.wire import talk as t
from tests.wire.talk import Talk, joined, texts


@pytest.fixture
def talk():
    talk = Talk(PostgresFramer())
    talk.client(t.STARTUP)
    talk.server(t.AUTHENTICATED, t.IDLE)
    yield talk
    talk.check()


def ask(talk, sql, tag, ready):
    (piece,) = talk.client(t.query(sql))
    talk.server(t.done(tag), ready)
    return piece.message


@pytest.mark.parametrize(("code", "answer", "name"), [(3, b"S", "SSL"), (4, b"G", "GSS")])
def test_accepted_encryption_is_an_error(code, answer, name):
    framer = PostgresFramer()
    framer.from_client(struct.pack("!II", 8, 80877100 + code))
    with pytest.raises(WireError, match=f"accepted {name}"):
        framer.from_server(answer)


def test_a_cancel_request_may_have_a_long_key():
    cancel = struct.pack("!III", 44, 80877102, 1) + bytes(32)
    assert PostgresFramer().from_client(cancel) == [Outgoing(cancel)]


@pytest.mark.parametrize(
    "sql", ["", ";", "-- ping", "BEGIN", "commit", "begin; end", "DEALLOCATE a"]
)
def test_a_query_that_does_no_work_has_no_request(talk, sql):
    assert ask(talk, sql, "OK", t.IDLE) is None


def test_the_reply_is_held_until_ready_for_query(talk):
    talk.client(t.query("select\n  1"))
    rows = t.columns(23) + t.row(b"1") + t.done("SELECT 1")
    assert talk.server(rows) == []
    request = Message((Command("select 1"),))
    assert talk.server(t.IDLE) == [Incoming(rows + t.IDLE, request, Reply("data", "1 row", ("1",)))]


@pytest.mark.parametrize(
    ("answer", "kind", "summary"),
    [
        (t.done("SELECT 0"), "empty", "0 rows"),
        (t.row(None, None) + t.done("SELECT 1"), "empty", "1 row"),
        (t.row(b"") * 3 + t.done("SELECT 3"), "data", "3 rows"),
        (t.done("UPDATE 0"), "empty", "UPDATE 0"),
        (t.done("INSERT 0 2"), "data", "INSERT 2"),
        (t.row(None) + t.done("UPDATE 1"), "data", "UPDATE 1"),
        (t.done("BEGIN") + t.done("DELETE 0") + t.done("COMMIT"), "empty", "DELETE 0"),
        (t.done("LISTEN"), "data", "LISTEN"),
        (t.error("40001"), "error", "40001 it failed"),
    ],
)
def test_replies_are_classed(talk, answer, kind, summary):
    talk.client(t.query("work"))
    (piece,) = talk.server(answer, t.IDLE)
    assert (piece.reply.kind, piece.reply.summary) == (kind, summary)


@pytest.mark.parametrize(("end", "closes"), [("end", "COMMIT"), ("abort", "ROLLBACK")])
def test_a_transaction_ends_with_each_of_its_statements_once(talk, end, closes):
    ask(talk, "begin", "BEGIN", t.IN_TRANSACTION)
    for sql in ("a", "b", "a", "rollback to savepoint s"):
        assert ask(talk, sql, "OK", t.IN_TRANSACTION) == Message((Command(sql),), pending=True)
    request = ask(talk, end, closes, t.IDLE)
    assert (request.closes, request.pending) == (closes, False)
    assert texts(request) == ["a", "b", "rollback to savepoint s"]
    assert not ask(talk, "c", "OK", t.IDLE).pending


def test_begin_in_the_same_batch_makes_it_pending(talk):
    assert ask(talk, "begin; a", "OK", t.IN_TRANSACTION) == Message((Command("a"),), pending=True)


def test_a_chained_commit_opens_the_next_transaction(talk):
    assert texts(ask(talk, "begin; a; commit and chain", "COMMIT", t.IN_TRANSACTION)) == ["a"]
    assert texts(ask(talk, "b; commit", "COMMIT", t.IDLE)) == ["b"]


def test_a_whole_transaction_in_one_batch_is_one_piece(talk):
    batch = t.run("begin") + t.run("a", b"1") + t.run("a", b"2") + t.run("commit")
    assert talk.client(batch) == []
    request = Message((Command("a", ("1", "2")),), closes="COMMIT")
    assert talk.client(t.SYNC) == [Outgoing(batch + t.SYNC, request)]
    talk.server(t.ran("BEGIN"), t.ran("A"), t.ran("A"), t.ran("COMMIT"), t.IDLE)


def test_the_server_corrects_a_commit_that_never_ran(talk):
    talk.client(t.query("begin; bad; commit"))
    talk.server(t.error("42601"), t.FAILED)
    assert ask(talk, "a", "OK", t.FAILED).pending


def test_a_flushed_statement_commits_at_sync(talk):
    sent = t.run("a") + t.FLUSH
    assert talk.client(sent) == [Outgoing(sent)]
    assert talk.server(t.ran("UPDATE 1")) == [Incoming(t.ran("UPDATE 1"))]
    assert talk.client(t.SYNC) == [Outgoing(t.SYNC, Message((Command("a"),)))]
    assert talk.server(t.IDLE)[0].reply.summary == "UPDATE 1"


def test_a_flushed_commit_acts_and_is_answered_before_sync(talk):
    ask(talk, "begin; a", "OK", t.IN_TRANSACTION)
    (piece,) = talk.client(t.run("commit"), t.FLUSH)
    assert piece.message.closes == "COMMIT"
    assert talk.server(t.ran("COMMIT"))[0].message is piece.message
    assert talk.client(t.SYNC) == [Outgoing(t.SYNC)]
    talk.server(t.IDLE)


def test_requests_that_an_error_skips_are_still_answered(talk):
    transaction = t.run("begin") + t.run("a") + t.run("commit") + t.FLUSH
    talk.client(transaction, transaction, t.run("b"), t.SYNC)
    talk.server(t.error("40001"), t.FAILED)
    assert [reply.kind for reply in talk.replies] == ["error"] * 3


def test_a_described_statement_decodes_later_runs(talk):
    talk.client(t.parse("select $1", b"s"), t.pg("D", b"Ss\0"), t.FLUSH)
    talk.server(t.pg("1"), t.parameters(23), t.columns(20))
    talk.client(t.bind(b"1234", name=b"s", binary=True), t.EXECUTE, t.SYNC)
    talk.server(t.pg("2"), t.row(b"abcdefgh"), t.done("SELECT 1"), t.IDLE)
    assert talk.requests == [Message((Command("select $1", ("825373492",)),))]
    assert talk.replies[0].values == ("7017280452245743464",)


@pytest.mark.parametrize(
    ("start", "end"),
    [
        (t.query("COPY t FROM STDIN"), t.pg("c")),
        (t.run("COPY t FROM STDIN") + t.SYNC, t.pg("c") + t.SYNC),
    ],
    ids=["simple", "extended"],
)
def test_copy_in_acts_at_copy_done(talk, start, end):
    assert joined(talk.client(start)) == start
    assert talk.server(t.COPY_IN) == [Incoming(t.COPY_IN)]
    talk.client(t.pg("d", b"7\n"))
    assert talk.client(end) == [Outgoing(end, Message((Command("COPY t FROM STDIN", ("7\n",)),)))]
    talk.server(t.done("COPY 1"), t.IDLE)


def test_a_copy_that_fails_early_leaves_the_connection_in_step(talk):
    talk.client(t.query("copy missing from stdin"))
    talk.server(t.error("42P01"), t.IDLE)
    talk.client(t.pg("d", b"late"), t.pg("c"))
    assert texts(ask(talk, "a", "OK", t.IDLE)) == ["a"]


def test_a_notification_does_not_wait_for_a_slow_query(talk):
    talk.client(t.query("a"))
    assert talk.server(t.NOTIFICATION) == [Incoming(t.NOTIFICATION)]
    talk.server(t.done("OK"), t.IDLE)


def test_a_fatal_error_answers_the_request_once_the_server_closes(talk):
    talk.client(t.query("a"))
    assert talk.server(t.error("57P01")) == []
    assert talk.close()[0].reply == Reply("error", "57P01 it failed")


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("a ';' \";\"; b", ["a ';' \";\"", "b"]),
        (r"a E'\';'; b '\'; c", [r"a E'\';'", r"b '\'", "c"]),
        (
            "do $x$ begin; $$; commit; end $x$; a$b$; $1",
            ["do $x$ begin; $$; commit; end $x$", "a$b$", "$1"],
        ),
        ("-- name; x\na /* b /* ; */ ; */ c '--'", ["a c '--'"]),
        (
            "create function f() begin atomic a; b; end",
            ["create function f() begin atomic a; b; end"],
        ),
        ("commit prepared 'x'", ["commit prepared 'x'"]),
        ("copy (select 1 from stdin) to stdout", ["copy (select 1 from stdin) to stdout"]),
    ],
)
def test_only_real_semicolons_part_statements(sql, expected):
    assert statements(sql.encode()) == tuple((text, "work") for text in expected)
