import pytest

from crashsweep.model.exchange import Command, Reply
from crashsweep.wire.framer import Incoming, Outgoing, WireError
from crashsweep.wire.http import HttpFramer
from tests.wire.talk import Talk

GET = b"GET / HTTP/1.1\r\nHost: x\r\n\r\n"
EXPECTING = b"POST / HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n"


@pytest.fixture
def talk():
    talk = Talk(HttpFramer())
    yield talk
    talk.check()


def test_a_request_keeps_its_query_body_and_key_but_no_other_header(talk):
    head = b"POST /charges?a=1 HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer s3cr3t\r\n"
    assert talk.client(head, b"idempotency-key: k\r\nContent-Length: 2\r\n\r\n{") == []
    (piece,) = talk.client(b"}")
    assert piece.message.commands == (Command("POST /charges", ("a=1", "{}", "k")),)
    assert talk.server(b"HTTP/1.1 429 No\r\nRequest-Id: req_12\r\nContent-Length: 2\r\n\r\n") == []
    assert talk.server(b"no")[0].reply == Reply("error", "429", ("no",), call=12)


@pytest.mark.parametrize(
    ("host", "target", "text"),
    [
        ("api.x.test", b"/a?b", "GET https://api.x.test/a"),
        (None, b"http://me:pw@API.x.test:80/a?b", "GET https://api.x.test/a"),
        (None, b"https://api.x.test", "GET https://api.x.test/"),
    ],
)
def test_a_host_is_named_as_a_route_names_it(host, target, text):
    (piece,) = HttpFramer(host=host).from_client(b"GET %s HTTP/1.1\r\nHost: x\r\n\r\n" % target)
    assert piece.message.commands[0].text == text


def test_100_continue_passes_before_the_request_is_whole(talk):
    assert talk.client(EXPECTING) == [Outgoing(EXPECTING)]
    go_on = b"HTTP/1.1 100 Continue\r\n\r\n"
    assert talk.server(go_on) == [Incoming(go_on)]
    assert talk.client(b"{}")[0].message
    talk.server(b"HTTP/1.1 204 OK\r\n\r\n")


def test_a_request_refused_before_its_body_is_no_operation(talk):
    talk.client(EXPECTING)
    talk.server(b"HTTP/1.1 417 No\r\nContent-Length: 0\r\n\r\n")
    talk.client(b"{}")
    assert talk.requests == []


def test_a_response_without_a_length_ends_when_the_server_closes(talk):
    talk.client(GET)
    assert talk.server(b"HTTP/1.0 200 OK\r\n\r\nhello") == []
    assert talk.close()[0].reply == Reply("data", "200", ("hello",))


def test_a_response_that_is_cut_short_is_given_up_without_a_reply():
    talk, part = Talk(HttpFramer()), b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhe"
    talk.client(GET)
    talk.server(part)
    assert talk.close() == [Incoming(part)]


def test_a_tunnel_is_passed_through(talk):
    talk.client(b"CONNECT x.test:443 HTTP/1.1\r\nHost: x.test\r\n\r\n")
    talk.server(b"HTTP/1.1 200 OK\r\n\r\n")
    talk.client(b"\x16\x03\x01")
    talk.server(b"\x16\x03\x03")
    assert talk.requests == []


def test_a_bad_header_is_not_quoted():
    with pytest.raises(WireError) as raised:
        HttpFramer().from_client(b"GET / HTTP/1.1\r\nAuthorization : s3cr3t\r\n\r\n")
    assert "s3cr3t" not in str(raised.value)
