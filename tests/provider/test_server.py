import gzip
import socket

import pytest

from crashsweep.model.target import Route
from crashsweep.provider import connection
from crashsweep.provider.replies import MAX_VALUE

POST = b"POST /charges HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{}"
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def read_to_end(link):
    link.shutdown(socket.SHUT_WR)
    return b"".join(iter(lambda: link.recv(2**16), b""))


@pytest.mark.parametrize(
    ("request_", "fields"),
    [
        ({"json": {"a": {"b": [1, True, None]}}}, {"a.b.0": "1", "a.b.1": "true", "a.b.2": "null"}),
        ({"data": {"a[b]": "1", "c[]": ["x", "y"]}}, {"a.b": "1", "c.0": "x", "c.1": "y"}),
        ({"params": {"q": "é"}, "content": b"plain"}, {"q": "é", "body": "plain"}),
        ({"content": b'{"a": 1}', "headers": FORM}, {"a": "1"}),
        ({"content": b'{"a": '}, {"body": '{"a": '}),
        ({"content": gzip.compress(b"[1]"), "headers": {"Content-Encoding": "gzip"}}, {"0": "1"}),
        (
            {"data": {"to": "a"}, "files": {"f": ("x.txt", b"one\r\n\r\ntwo")}},
            {"to": "a", "f.filename": "x.txt", "f": "one\r\n\r\ntwo"},
        ),
    ],
)
def test_bodies_become_dotted_fields_and_repeat_under_a_key(serve, request_, fields):
    bench = serve()
    bench.http.headers["Idempotency-Key"] = "k"
    for _ in range(2):
        bench.http.post("/charges", **request_)
    assert (bench.calls[0].fields, bench.outcomes) == (fields, ["effect", "replayed"])


@pytest.mark.parametrize("body", [b"\xff\xfe", b"[" * 100_000, b'{"\\ud800": "\\ud800"}', b"null"])
def test_an_odd_body_is_still_an_effect(serve, body):
    response = serve().http.post("/x", content=body, headers={"Content-Type": "application/json"})
    assert response.status_code == 201


def test_a_chunked_body_of_50_mb_is_taken_and_kept_short(serve):
    bench = serve()
    assert bench.http.post("/upload", content=(b"a b " * 2**18 for _ in range(50))).is_success
    assert len(bench.calls[0].fields["body"]) <= MAX_VALUE


def test_a_body_over_the_limit_is_rejected(serve, monkeypatch):
    monkeypatch.setattr(connection, "MAX_BODY", 10)
    bench = serve()
    assert bench.http.post("/upload", content=b"x" * 11).status_code == 413
    assert bench.outcomes == ["rejected"]


def test_one_connection_serves_pipelined_requests_in_order(serve):
    with serve().connect() as link:
        link.sendall(POST + b"HEAD / HTTP/1.1\r\nHost: localhost\r\n\r\n" + POST)
        lines = read_to_end(link).split(b"\r\n")
    assert [line[-5:] for line in lines if b"Request-Id" in line] == [b"req_1", b"req_2", b"req_3"]


def test_a_client_that_expects_100_continue_gets_it(serve):
    with serve().connect() as link:
        link.sendall(POST[:-4] + b"Expect: 100-continue\r\n\r\n")
        assert link.recv(2**16).startswith(b"HTTP/1.1 100")
        link.sendall(b"{}")
        assert read_to_end(link).startswith(b"HTTP/1.1 201")


def test_a_request_cut_off_before_its_last_byte_has_no_effect(serve):
    bench = serve()
    with bench.connect() as link:
        link.sendall(POST[:-1])
        assert read_to_end(link) == b""
    assert bench.calls == []


def test_a_whole_request_takes_effect_though_its_client_has_closed(serve):
    bench = serve(Route("POST", "/charges", takes=1))
    with bench.connect() as link:
        link.sendall(POST)
    bench.timers.get(timeout=30)
    assert bench.outcomes == ["effect"]


def test_garbage_gets_a_400(serve):
    bench = serve()
    with bench.connect() as link:
        link.sendall(b"\x00\x01 not http\r\n\r\n")
        assert link.recv(2**16).startswith(b"HTTP/1.1 400")
    assert bench.calls == []


def test_a_204_has_no_body(serve):
    response = serve(Route("DELETE", "/holds/{id}", status=204)).http.delete("/holds/1")
    assert (response.status_code, response.content) == (204, b"")


def test_a_reset_drops_connections_and_outlives_their_timers(serve):
    bench = serve(Route("POST", "/charges", takes=1))
    with bench.connect() as link:
        link.sendall(POST)
        _, finish = bench.timers.get(timeout=30)
        bench.reset()
        finish()
        assert link.recv(1) == b""
    assert bench.calls == []
    bench.server.stop()
    finish()
