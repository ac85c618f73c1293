"""Java's and Node's clients. Python's are in tests/stores."""

import os
import subprocess
from pathlib import Path

import pytest

from crashsweep.hosting import binaries
from crashsweep.model.target import Service
from crashsweep.stores.registry import STORES
from scenarios.examples.packages import install
from tests.confined import points, python
from tests.stores.contract import JOB, started, tapped
from tests.stores.test_kafka import AT_ONCE, ORDER, PATH, relayed
from tests.targets import CHARGE, found, sweep, write

HERE = Path(__file__).parent
KAFKAJS = """
const { Kafka, CompressionTypes, CompressionCodecs } = require("kafkajs");
CompressionCodecs[CompressionTypes.Snappy] = require("kafkajs-snappy");
const kafka = new Kafka({ brokers: [process.env.KAFKA_BOOTSTRAP_SERVERS] });
const producer = kafka.producer(), consumer = kafka.consumer({ groupId: "billing" });
(async () => {
  await producer.connect();
  const compression = CompressionTypes[process.argv[1]], messages = [{ value: process.argv[2] }];
  await producer.send({ topic: "orders", compression, messages });
  await consumer.subscribe({ topic: "orders", fromBeginning: true });
  consumer.on(consumer.events.COMMIT_OFFSETS, () => process.exit());
  await consumer.run({ eachMessage: async () => {} });
})();
"""
MONGODB = """
const client = new (require("mongodb").MongoClient)(process.argv[1]);
const orders = client.db().collection("orders"), stream = orders.watch();
(async () => {
  await stream.tryNext();
  const write = (session) => orders.insertOne({ order: process.argv[2] }, { session });
  await client.withSession((session) => session.withTransaction(write));
  await stream.next();
  await stream.close();
  await client.close();
})();
"""


@pytest.fixture(scope="module")
def running():
    with started(AT_ONCE) as (_, server):
        server.snapshot("empty")
        yield server


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    """The client's jars are among the broker's."""
    script = binaries.provide(STORES["kafka"].program, Service("kafka"), print).path
    classes, jars = tmp_path_factory.mktemp("classes"), f"{script.resolve().parents[1]}/libs/*"
    subprocess.run(["javac", "-cp", jars, "-d", classes, HERE / "Orders.java"], check=True)
    return ["java", "-XX:TieredStopAtLevel=1", "-cp", f"{classes}:{jars}", "Orders"]


def run(*command, **env):
    modules = {"NODE_PATH": str(install(HERE / "package.json") / "node_modules")}
    subprocess.run(command, env=os.environ | modules | env, check=True)


@pytest.mark.parametrize(
    ("compression", "protocol"),
    [("gzip", "classic"), ("snappy", "classic"), ("lz4", "consumer"), ("zstd", "consumer")],
)
def test_a_job_of_javas_client_is_followed(running, java, compression, protocol):
    running.restore("empty")
    with relayed(running) as (servers, names):
        run(*java, "produce", compression, ORDER, KAFKA_BOOTSTRAP_SERVERS=servers)
        run(*java, "once", protocol, KAFKA_BOOTSTRAP_SERVERS=servers)
    assert names == PATH


@pytest.mark.parametrize("compression", ["GZIP", "Snappy"])
def test_a_job_of_kafkajs_is_followed(running, compression):
    running.restore("empty")
    with relayed(running) as (servers, names):
        run("node", "-e", KAFKAJS, compression, ORDER, KAFKA_BOOTSTRAP_SERVERS=servers)
    assert names == PATH


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_java_worker_repeats_its_charge_after_a_kill_or_a_rebalance(tmp_path, java, protocol):
    commands = {
        "worker": [*java, "charge", protocol],
        "enqueue": [*java, "produce", "none", "{job}"],
    }
    path = write(tmp_path, declared=False, services=["kafka"], **commands)
    report = sweep(path, "kill", "rebalance", points=(CHARGE,))
    assert report.clock == "virtual"
    repeats = [f"kill after {CHARGE}", f"rebalance before {CHARGE}", f"rebalance after {CHARGE}"]
    checks = found(report)
    assert (checks.keys() - {"worker-exit"}, checks["duplicate-effect"]) == (
        {"duplicate-effect"},
        repeats,
    )


def test_a_transaction_and_a_change_stream_of_nodes_driver_are_followed():
    with started(Service("mongodb")) as (_, server):
        dialect = server.dialect()
        with tapped(server.host.address, dialect.framer) as (port, _, answered):
            run("node", "-e", MONGODB, STORES["mongodb"].url(port), JOB)
    said = [(dialect.describe("mongodb", message), reply) for message, reply in answered]
    names = [each.name for each, reply in said if JOB in (*each.data.split(), *reply.values)]
    assert names == [
        "mongodb insert orders",
        "mongodb COMMIT (insert orders)",
        "mongodb getMore orders",
    ]


WRITTEN_IN = {
    "kafka": (
        'address = "broker:9092"',
        "import os, confluent_kafka\n"
        "tls = {'security.protocol': 'ssl', 'ssl.ca.location': os.environ['SSL_CERT_FILE']}\n"
        "p = confluent_kafka.Producer({'bootstrap.servers': 'broker:9092'} | tls)\n"
        "p.produce('orders', job); sys.exit(p.flush(30))",
        "kafka Produce orders",
    ),
    "mongodb": (
        'address = "db:27017"\nuser = "shop"\npassword = "secret"\ndatabase = "shop"',
        "import pymongo; url = 'mongodb://shop:secret@db/shop?replicaSet=rs0'\n"
        "pymongo.MongoClient(url).shop.orders.insert_one({'order': job})",
        "mongodb insert orders",
    ),
}


@pytest.mark.parametrize("store", WRITTEN_IN)
def test_an_address_that_is_written_in_leads_to_the_store(tmp_path, store):
    table, code, point = WRITTEN_IN[store]
    tables = f"[service.{store}]\n{table}"
    status, said = points(tmp_path, python(code), tables, services=["redis", store])
    assert (status, point in " ".join(said.split())) == (0, True), said
