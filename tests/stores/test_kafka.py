"""A real broker, and real clients through the framer."""

import asyncio
import shutil
from contextlib import closing, contextmanager

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from confluent_kafka import Consumer, Producer, TopicPartition

from crashsweep.hosting import binaries
from crashsweep.model.errors import CannotRun
from crashsweep.model.target import Service
from crashsweep.stores.kafka import program
from tests.servers import produce
from tests.stores.contract import JOB, OTHER, started, tapped

# Long enough to be worth compressing.
ORDER = f"{JOB} " * 100
GROUP = {"group.id": "billing", "auto.offset.reset": "earliest", "enable.auto.commit": False}
AT_ONCE = Service("kafka", settings={"group.initial.rebalance.delay.ms": "0"})


@pytest.fixture(scope="module")
def running():
    with started(AT_ONCE) as (_, server):
        server.snapshot("empty")
        yield server


@pytest.fixture
def server(running):
    running.restore("empty")
    return running


@contextmanager
def relayed(server, fails=lambda message: False):
    """Gives the address, and then each operation that has had the job, by name."""
    dialect, names = server.dialect(), []
    with tapped(server.host.address, dialect.framer, fails) as (port, _, answered):
        yield f"127.0.0.1:{port}", names
    for message, reply in answered:
        said = dialect.describe("kafka", message)
        if JOB in said.data + "".join(reply.values) and reply.kind != "void":
            names.append(said.name + f": {reply.summary}" * (reply.kind == "error"))


def consumer_at(servers, **settings):
    consumer = Consumer({"bootstrap.servers": servers, "fetch.wait.max.ms": 10} | GROUP | settings)
    consumer.subscribe(["orders"])
    return closing(consumer)


def with_librdkafka(servers, compression, **settings):
    produce(servers, "orders", ORDER, **{"compression.type": compression})
    with consumer_at(servers, **settings) as consumer:
        consumer.commit(consumer.poll(60), asynchronous=False)


def with_aiokafka(servers, compression):
    async def run():
        async with AIOKafkaProducer(bootstrap_servers=servers, compression_type=compression) as it:
            await it.send_and_wait("orders", ORDER.encode())
        settings = {name.replace(".", "_"): value for name, value in GROUP.items()}
        settings |= {"bootstrap_servers": servers, "fetch_max_wait_ms": 10}
        async with AIOKafkaConsumer("orders", **settings) as consumer:
            await consumer.getone()
            await consumer.commit()

    asyncio.run(run())


PATH = ["kafka Produce orders", "kafka Fetch", "kafka OffsetCommit orders"]


@pytest.mark.parametrize("compression", ["gzip", "snappy", "lz4", "zstd"])
@pytest.mark.parametrize("client", [with_librdkafka, with_aiokafka])
def test_a_job_is_followed_from_its_produce_to_its_commit(server, client, compression):
    with relayed(server) as (servers, names):
        client(servers, compression)
    assert names == PATH
    assert (server.traces([JOB], {}), server.query("orders")) == ([], [[ORDER]])


def test_a_record_is_pending_until_each_group_has_passed_it_and_a_restore_keeps_that(server):
    with relayed(server) as (servers, _):
        with_librdkafka(servers, "none")
        produce(servers, "orders", OTHER)
        server.snapshot("one left")
        with consumer_at(servers, **{"group.id": "audit"}) as consumer:
            consumer.poll(60)
    assert len(server.traces([JOB, OTHER], {})) == 2
    server.restore("empty")
    server.restore("one left")
    assert server.contents({})["orders"].rows == [{"body": OTHER}]


def test_only_a_committed_transaction_gives_records(server):
    with relayed(server) as (servers, names):
        producer = Producer({"bootstrap.servers": servers, "transactional.id": "shop"})
        producer.init_transactions()
        for value, end in ((OTHER, producer.abort_transaction), (JOB, producer.commit_transaction)):
            producer.begin_transaction()
            producer.produce("receipts", value)
            producer.flush()
            assert server.catch_up(0) == []
            end()
        assert server.catch_up(0) == [("receipts", {"body": JOB})]
        producer.close()
    assert names == ["kafka Produce receipts", "kafka COMMIT (Produce receipts)"]


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_after_a_rebalance_the_old_owner_cannot_commit(server, protocol):
    assert not server.rebalance()
    with relayed(server) as (servers, _):
        produce(servers, "orders", JOB)
        with consumer_at(servers, **{"group.protocol": protocol}) as consumer:
            consumer.poll(60)
            assert server.rebalance()
            with pytest.raises(Exception, match=r"UNKNOWN_MEMBER_ID|ASSIGNMENT_LOST"):
                consumer.commit(offsets=[TopicPartition("orders", 0, 1)], asynchronous=False)


def test_a_client_gets_past_each_passing_error(server):
    failed = set()

    def once(message):
        verb = message.commands[0].text.split()[0]
        return verb != "JoinGroup" and verb not in failed and not failed.add(verb)

    with relayed(server, once) as (servers, names):
        with_librdkafka(servers, "none")
    errors = [f"{PATH[0]}: NOT_ENOUGH_REPLICAS", f"{PATH[2]}: COORDINATOR_LOAD_IN_PROGRESS"]
    assert names == [errors[0], *PATH[:2], errors[1], PATH[2]]
    assert (failed, server.query("orders")) == ({"Produce", "Fetch", "OffsetCommit"}, [[ORDER]])


def test_with_no_jvm_to_be_had_the_error_says_what_is_needed(monkeypatch, tmp_path):
    def offline(*_):
        raise CannotRun("could not install maven")

    (tmp_path / "readlink").symlink_to(shutil.which("readlink"))
    (tmp_path / "ls").symlink_to(shutil.which("ls"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(binaries, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(binaries, "install", offline)
    with pytest.raises(CannotRun, match="Kafka needs a JVM of version 17 or later"):
        binaries.provide(program.KAFKA, Service("kafka"), print)
