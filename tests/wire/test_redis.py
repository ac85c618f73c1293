import hashlib

import pytest

from crashsweep.model.exchange import Command, Message, Reply
from crashsweep.stores.redis.framer import RedisFramer
from crashsweep.wire.framer import Incoming, Outgoing
from tests.wire.talk import Talk, resp, texts


@pytest.fixture
def talk():
    talk = Talk(RedisFramer())
    yield talk
    talk.check()


def confirmed(kind, channel, count):
    return b"*3\r\n+%s\r\n+%s\r\n:%d\r\n" % (kind, channel, count)


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        (b"+OK\r\n", Reply("data", "OK", ("OK",))),
        (b"$-1\r\n", Reply("empty", "nil")),
        (b"*-1\r\n", Reply("empty", "nil")),
        (b"_\r\n", Reply("empty", "nil")),
        (b":0\r\n", Reply("empty", "0")),
        (b":1\r\n", Reply("data", "1")),
        (b"%0\r\n", Reply("empty", "0 items")),
        (b"*4\r\n" + b":0\r\n" * 4, Reply("empty", "4 items")),
        (b"*3\r\n$3\r\n0-0\r\n*0\r\n*0\r\n", Reply("empty", "3 items", ("0-0",))),
        (resp("0"), Reply("data", "1 item", ("0",))),
        (b"*2\r\n:7\r\n~1\r\n$1\r\n\xff\r\n", Reply("data", "2 items", ("\\xff",))),
        (b"|1\r\n+ttl\r\n*1\r\n:5\r\n_\r\n", Reply("empty", "nil")),
        (b"*2\r\n|1\r\n+a\r\n+b\r\n:0\r\n=5\r\ntxt:c\r\n", Reply("data", "2 items", ("c",))),
        (b"-READONLY no\r\n", Reply("error", "READONLY no")),
        (b"!6\r\nERR no\r\n", Reply("error", "ERR no")),
        (b"-NOSCRIPT no\r\n", Reply("void", "NOSCRIPT no")),
    ],
)
def test_replies_are_classed(talk, answer, reply):
    talk.client(resp("get", "k"))
    assert talk.server(answer) == [Incoming(answer, Message((Command("GET", ("k",)),)), reply)]


def test_set_up_has_no_request_even_when_it_fails(talk):
    talk.client(resp("HELLO", "3"), resp("CLIENT", "X"), resp("AUTH", "p"), resp("GET", "k"))
    talk.server(b"%0\r\n-ERR unknown\r\n+OK\r\n:5\r\n")
    assert talk.replies == [Reply("data", "5")]


def test_a_transaction_acts_at_exec(talk):
    talk.client(resp("MULTI"), resp("INCR", "a"), resp("DEL", "b"))
    assert len(talk.server(b"+OK\r\n+QUEUED\r\n+QUEUED\r\n")) == 3
    request = Message((Command("INCR", ("a",)), Command("DEL", ("b",))), closes="MULTI")
    assert talk.client(resp("EXEC")) == [Outgoing(resp("EXEC"), request)]
    assert talk.server(b"*2\r\n:1\r\n") == []
    talk.server(b":0\r\n")


def test_a_discarded_or_empty_transaction_is_no_operation(talk):
    talk.client(b"MULTI\r\nINCR a\r\nDISCARD\r\nMULTI\r\nEXEC\r\n")
    talk.server(b"+OK\r\n+QUEUED\r\n+OK\r\n+OK\r\n*0\r\n")
    assert talk.requests == []


def test_a_script_is_named_by_the_sha1_of_all_its_text(talk):
    script = b"return 1" + b" " * 50_000
    talk.client(resp("eval", script, "0"))
    talk.server(b":1\r\n")
    assert talk.requests[0].commands == (Command("EVAL", (hashlib.sha1(script).hexdigest(), "0")),)


def test_an_inline_command_keeps_quoted_words_whole(talk):
    talk.client(b"set 'a b' \"c d\"\r\n")
    talk.server(b"+OK\r\n")
    assert talk.requests[0].commands == (Command("SET", ("a b", "c d")),)


def test_subscribe_mode_ends_with_the_last_channel(talk):
    talk.client(resp("SUBSCRIBE", "a", "b"), resp("UNSUBSCRIBE"), resp("LRANGE", "l", "0", "-1"))
    message = resp("message", "a", "x")
    talk.server(confirmed(b"subscribe", b"a", 1), message, confirmed(b"subscribe", b"b", 2))
    talk.server(confirmed(b"unsubscribe", b"b", 1), confirmed(b"unsubscribe", b"a", 0))
    assert talk.replies == []
    assert talk.server(message)[0].reply.values == ("message", "a", "x")


def test_commands_that_draw_no_reply_keep_the_rest_in_step(talk):
    talk.client(b"CLIENT REPLY SKIP\r\nA\r\nB\r\nclient reply off\r\nC\r\nCLIENT REPLY ON\r\nD\r\n")
    talk.server(b":1\r\n+OK\r\n:2\r\n")
    assert [texts(request) for request in talk.requests] == [["B"], ["D"]]
    assert [reply.summary for reply in talk.replies] == ["1", "2"]
