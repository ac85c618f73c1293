"""What is known of the broker from the wire is held to what the real one then gives up."""

import math
from contextlib import contextmanager

import pika
import pytest

from crashsweep.hosting.host import patiently
from crashsweep.model.errors import UsageError
from crashsweep.model.target import Service
from crashsweep.stores.registry import STORES, server_on
from tests.servers import started
from tests.stores.contract import tapped

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::DeprecationWarning")]
PERSISTENT = pika.BasicProperties(delivery_mode=2)
TO_DEAD = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}


@pytest.fixture
def server(stores):
    return stores("rabbitmq")


@contextmanager
def client(server):
    with (
        tapped(server.host.address, server.dialect().framer) as (port, _, _),
        pika.BlockingConnection(pika.URLParameters(STORES["rabbitmq"].url(port))) as connection,
    ):
        channel = connection.channel()
        channel.confirm_delivery()
        yield channel


def believed(server):
    return {name: [row["body"] for row in each.rows] for name, each in server.contents({}).items()}


def drained(server, queues):
    with pika.BlockingConnection(
        pika.URLParameters(STORES["rabbitmq"].url(server.host.address[1]))
    ) as connection:
        channel = connection.channel()

        def bodies(queue):
            return iter(lambda: channel.basic_get(queue, auto_ack=True)[2], None)

        return {queue: [body.decode() for body in bodies(queue)] for queue in queues}


def test_each_type_of_exchange_routes_as_the_server_does_before_and_after_a_restore(server):
    patterns = ["a.*", "a.#", "#.c", "*", "#", "a.b.c", "a.#.c", ""]
    wishes = [{"x-match": "all", "p": 1, "q": "r"}, {"x-match": "any", "p": 1, "q": "r"}]
    with client(server) as channel:
        channel.exchange_declare("rest", "fanout")
        channel.exchange_declare("front", "direct", arguments={"alternate-exchange": "rest"})
        channel.exchange_bind("amq.topic", "front", "a.b")
        ways = [("amq.topic", key, None) for key in patterns] + [
            ("rest", "", None),
            ("front", "z", None),
        ]
        for index, (exchange, key, wish) in enumerate(
            ways + [("amq.match", "", w) for w in wishes]
        ):
            channel.queue_declare(f"q{index}", durable=True)
            channel.queue_bind(f"q{index}", exchange, key, wish)

    def publish():
        with client(server) as channel:
            for exchange in ("amq.topic", "front"):
                for key in ("a", "a.b", "a.b.c", "a.c", "c", "", "z"):
                    channel.basic_publish(exchange, key, f"{exchange} {key}")
            for headers in ({"p": 1}, {"p": 1, "q": "r"}, {"p": 2}, {"CC": ["z"]}):
                for exchange in ("amq.match", "front"):
                    channel.basic_publish(
                        exchange, "y", str(headers), pika.BasicProperties(headers=headers)
                    )

    publish()
    server.snapshot("routed")
    wanted = believed(server)
    assert all(wanted.values())
    assert drained(server, wanted) == wanted
    server.restore("routed")
    with client(server) as channel:
        assert channel.basic_get("q8")[0].exchange == "front"
    publish()
    assert drained(server, wanted) == believed(server) == {q: 2 * wanted[q] for q in wanted}


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_what_expires_overflows_or_is_rejected_is_followed_to_its_dead_letter_queue(server, kind):
    limits = {"short": {"x-message-ttl": 1}, "small": {"x-max-length": 1}, "work": {}}
    with client(server) as channel:
        channel.queue_declare("dead", durable=True)
        for name, limit in limits.items():
            channel.queue_declare(
                name, durable=True, arguments={"x-queue-type": kind} | TO_DEAD | limit
            )
            for number in (1, 2):
                channel.basic_publish("", name, f"{name} {number}")
        channel.basic_reject(channel.basic_get("work")[0].delivery_tag, requeue=False)
        channel.basic_get("work")
        for _ in patiently("the dead letters"):
            if channel.queue_declare("dead", passive=True).method.message_count == 4:
                break
    wanted = believed(server)
    assert sorted(wanted.pop("dead")) == ["short 1", "short 2", "small 1", "work 1"]
    assert (
        wanted == drained(server, wanted) == {"short": [], "small": ["small 2"], "work": ["work 2"]}
    )
    assert server.query("dead short") == [["short 1"], ["short 2"]]


def test_a_look_marks_nothing_as_redelivered(server):
    with client(server) as channel:
        channel.queue_declare("jobs", durable=True, arguments={"x-message-ttl": 600_000})
        channel.basic_publish("", "jobs", "482913057")
        assert [place for place, _ in server.traces(["482913057"], {})] == ["jobs"]
        assert not channel.basic_get("jobs")[0].redelivered


def until_expired(server, queue):
    for _ in patiently(f"{queue} to expire", 5):
        if queue not in believed(server):
            return


@pytest.mark.parametrize("kind", ["classic", "quorum"])
@pytest.mark.parametrize(
    ("limit", "dead"),
    [({}, []), ({"x-message-ttl": 600_000}, []), ({"x-message-ttl": 1}, ["job"])],
)
def test_a_queue_expires_with_its_messages_however_often_it_is_looked_at(server, kind, limit, dead):
    with client(server) as channel:
        channel.queue_declare("dead", durable=True)
        arguments = {"x-queue-type": kind, "x-expires": 500} | TO_DEAD | limit
        channel.queue_declare("aside", durable=True, arguments=arguments)
        channel.basic_publish("", "aside", "job")
    until_expired(server, "aside")
    assert believed(server) == drained(server, ["dead"]) == {"dead": dead}


def test_a_queue_that_is_made_again_after_it_expired_is_empty(server):
    with client(server) as channel:
        for body in ("old", "new"):
            for _ in patiently("the queue to expire"):
                if not server._exists("aside"):
                    break
            channel.queue_declare("aside", durable=True, arguments={"x-expires": 1000})
            channel.basic_publish("", "aside", body)
    assert believed(server) == {"aside": ["new"]}


def test_no_step_of_the_clock_passes_a_messages_expiry_together_with_its_queues(server):
    with client(server) as channel:
        channel.queue_declare("aside", durable=True, arguments={"x-expires": 601_000})
        channel.basic_publish("", "aside", "job", pika.BasicProperties(expiration="600000"))
    steps = [server.longest_step(now) for now in (50, 649.9, 650.1)]
    assert steps == pytest.approx([599.9, 0.2, math.inf])


def test_a_restart_loses_what_was_not_durable(server):
    with client(server) as channel:
        for name, durable in (("kept", True), ("lost", False)):
            channel.queue_declare(name, durable=durable)
            channel.basic_publish("", name, "persistent", PERSISTENT)
            channel.basic_publish("", name, "transient")
    server.crash()
    server.recover()
    assert believed(server) == drained(server, ["kept"]) == {"kept": ["persistent"]}


def test_a_misspelt_queue_is_an_error_once_a_worker_consumes(server):
    assert server.query("jbos") == []
    with client(server) as channel:
        channel.queue_declare("jobs", durable=True)
        channel.basic_consume("jobs", print)
    with pytest.raises(UsageError, match="jbos"):
        server.query("jbos")


def test_definitions_that_never_cross_the_wire_are_refused(backend):
    with pytest.raises(UsageError, match="declare them"):
        server_on(backend, Service("rabbitmq", settings={"load_definitions": "queues.json"}))


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [("consumer_timout", "2000", "unknown variable"), ("consumer_timeout", "soon", "integer")],
)
def test_a_bad_setting_is_named(backend, name, value, reason):
    with pytest.raises(UsageError, match=f"(?s)settings.{name}: .*{reason}"):
        started(backend, Service("rabbitmq", settings={name: value}))
