import pytest
import redis

from tests.wire.talk import texts

STORE = "redis"


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
def client(request, tap, server):
    with redis.Redis(*server.host.address) as direct:
        direct.flushall()
        direct.script_flush()
    with redis.Redis.from_url(tap.url, protocol=request.param) as client:
        yield client


def kinds(tap):
    return [reply.kind for reply in tap.replies]


def test_a_claim_differs_from_an_empty_poll(tap, client):
    client.brpop(["q"], 0.01)
    client.lpush("q", "482913057")
    client.brpop(["q"], 1)
    assert [texts(request) for request in tap.requests] == [["BRPOP"], ["LPUSH"], ["BRPOP"]]
    assert kinds(tap) == ["empty", "data", "data"]
    assert tap.replies[2].values == ("q", "482913057")


def test_every_way_of_finding_nothing_is_empty(tap, client):
    client.xgroup_create("s", "g", mkstream=True)
    client.xreadgroup("g", "c", {"s": ">"})
    client.xautoclaim("s", "g", "c", 0)
    client.hgetall("h")
    client.smembers("m")
    client.zpopmin("z")
    client.scan(match="nothing")
    assert kinds(tap) == ["data"] + ["empty"] * 6


@pytest.mark.parametrize(
    ("transaction", "expected"), [(True, [["SET", "GET"]]), (False, [["SET"], ["GET"]])]
)
def test_pipelines(tap, client, transaction, expected):
    assert client.pipeline(transaction).set("a", "1").get("a").execute() == [True, b"1"]
    assert [texts(request) for request in tap.requests] == expected


def test_a_script_has_one_name_however_it_is_sent(tap, client):
    client.register_script("return 1")()
    client.eval("return 1", 0)
    assert kinds(tap) == ["void", "data", "data"]
    assert len({request.commands[0].args for request in tap.requests}) == 1


def test_published_messages_are_no_replies(tap, client):
    client.ping()
    with client.pubsub() as listener:
        heard = listener.listen()
        listener.subscribe("a", "b")
        listener.psubscribe("c*")
        assert [next(heard)["data"] for _ in range(3)] == [1, 2, 3]
        client.publish("cat", "hello")
        assert next(heard)["data"] == b"hello"
        listener.unsubscribe()
        listener.punsubscribe()
        assert [next(heard)["data"] for _ in range(3)] == [2, 1, 0]
        listener.connection.send_command("EXISTS", "a")
        assert listener.connection.read_response() == 0
    assert [texts(request) for request in tap.requests] == [["EXISTS"]]
    assert kinds(tap) == ["empty"]
