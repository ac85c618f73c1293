"""Kafka's framer, with no server."""

import math
import struct

import pytest

from crashsweep.analysis.baseline.traffic import Sent
from crashsweep.model.exchange import Description, Message
from crashsweep.stores.kafka import apis
from crashsweep.stores.kafka.describe import describe
from crashsweep.stores.kafka.framer import KafkaFramer
from crashsweep.stores.kafka.groups import Groups
from crashsweep.stores.kafka.records import Batch
from crashsweep.wire.dialect import Dialect
from crashsweep.wire.framer import WireError
from tests.wire import kafka as k


def play(groups, *exchanges):
    """Each on a connection of its own. Gives what the last one was, and its reply."""
    for request, response in exchanges:
        framer = KafkaFramer(groups)
        [sent], [answered] = framer.from_client(request), framer.from_server(response)
    said = sent.message and Dialect(KafkaFramer, describe).describe("kafka", sent.message)
    return said, answered.reply


@pytest.mark.parametrize("compression", range(5))
def test_a_batch_is_read_in_each_compression(compression):
    values = [b"482913057" * 50, b"719204366" * 50]
    data = k.batch(*values, compression=compression)
    assert (len(data) < 400) == bool(compression)
    assert [record.body.encode() for record in Batch(data).records] == values
    assert Batch(data).anonymous == data


def test_a_commit_carries_the_records_that_it_passes_and_no_others():
    groups = Groups()
    play(groups, k.fetch(b"first", b"second", b"third"))
    assert play(groups, k.commit(1, error=25))[1].summary == "UNKNOWN_MEMBER_ID"
    assert play(groups, k.commit(2))[0].data.split()[-2:] == ["first", "second"]
    assert play(groups, k.commit(3))[0].data.split()[-2:] == ["billing", "third"]
    assert play(groups, k.commit(3))[0].data.endswith("billing")


def test_a_fetch_brings_only_what_lies_past_its_offset():
    assert play(Groups(), k.fetch(b"old", b"new", offset=1))[1].values == ("new",)
    assert play(Groups(), k.fetch())[1].kind == "empty"


def test_a_transaction_ends_on_another_connection_with_all_its_records():
    groups = Groups()
    play(groups, k.produce(b"mine", "t"), k.produce(b"theirs", "u"))
    for _ in ("the commit", "and its retry"):
        said, _ = play(groups, k.end("t"))
        assert (said.name, "mine" in said.data) == ("kafka COMMIT (Produce orders)", True)
        assert "theirs" not in said.data
    assert "mine" not in play(groups, k.produce(b"later", "t"), k.end("t"))[0].data


def test_an_attempt_at_a_topic_that_is_being_made_does_not_count():
    assert [play(Groups(), k.produce(b"a", error=code))[1].kind for code in (6, 10)] == [
        "void",
        "error",
    ]


def test_of_a_drivers_requests_only_a_join_is_kept_from_the_calendar():
    def kinds(said):
        return Sent(Message(()), said, "key", (), True, True).kinds()

    assert kinds(play(Groups(), k.join())[0]) == set()
    assert kinds(Description("a", "a", "a", "", by_driver=True)) == {("key",)}


def test_a_step_keeps_a_session_only_while_its_member_is_heard():
    groups = Groups()
    play(groups, k.join(session=10))
    assert groups.longest_step(100, set()) == math.inf
    assert groups.longest_step(103, {"billing"}) == 6
    play(groups, k.heartbeat())
    assert groups.longest_step(109, {"billing"}) == 9
    assert groups.longest_step(120, {"billing"}) == math.inf


def test_the_answer_to_a_long_poll_comes_with_that_of_the_request_behind_it():
    framer, (fetch, fetched) = KafkaFramer(), k.fetch(b"a")
    framer.from_client(fetch + apis.METADATA.ask(12, 8, {}))
    [first] = framer.from_server(fetched)
    assert (first.data, first.reply.values) == (b"", ("a",))
    [both] = framer.from_server(answer := apis.METADATA.answer(12, 8, {}))
    assert both.data == fetched + answer


def test_the_broker_is_said_to_be_at_the_relay():
    framer = KafkaFramer(port=9092)
    framer.reached_at(40000)
    brokers = [{"host": "127.0.0.1", "port": 9092}]
    request, response = k.exchange(apis.METADATA, {}, {"brokers": brokers}, 12)
    framer.from_client(request)
    [answer] = framer.from_server(response)
    assert apis.METADATA.answered(12, answer.data)["brokers"][0]["port"] == 40000


def test_a_consumer_creates_the_topic_that_it_asks_about_and_is_told_to_wait():
    def ask(framer):
        topics = [{"name": "orders", "error": 3}]
        request, response = k.exchange(apis.METADATA, {"topics": topics}, {"topics": topics}, 12)
        [sent], [answer] = framer.from_client(request), framer.from_server(response)
        created = apis.METADATA.asked(12, sent.data)["create"]
        return created, apis.errors_in(apis.METADATA.answered(12, answer.data))

    framer = KafkaFramer()
    assert ask(framer) == (0, [3])
    framer.from_client(apis.FIND_COORDINATOR.ask(2, 1, {"key": "billing"}))
    framer.from_server(apis.FIND_COORDINATOR.answer(2, 1, {}))
    assert ask(framer) == (1, [5])


@pytest.mark.parametrize(
    ("key", "version", "why"),
    [
        (0, 14, "version 14 of Produce, and only 3 to 12 are known"),
        (1, 3, "version 3 of Fetch"),
        (200, 0, "unknown kind, with the API key 200"),
        (78, 1, "share groups"),
        (17, 1, "turn SASL off"),
    ],
)
def test_a_request_that_cannot_be_read_is_refused(key, version, why):
    with pytest.raises(WireError, match=why):
        KafkaFramer().from_client(struct.pack("!ihhih", 10, key, version, 1, -1))
