import re
from contextlib import closing
from pathlib import Path

import pika
import psycopg
import pymongo
import pymysql
import pytest
import redis

import crashsweep
from crashsweep.stores.registry import STORES
from tests.servers import mysql_session, produce, sqs_client
from tests.stores.contract import StoreContract


class TestPostgres(StoreContract):
    name, reading, broken = "postgres", "select value from things", "select from nowhere"
    refusal = psycopg.errors.ReadOnlySqlTransaction

    def write(self, url, value):
        with psycopg.connect(url, autocommit=True, sslmode="disable") as session:
            session.execute("create table if not exists things (value text)")
            session.execute("insert into things values (%s)", [value])


class TestRedis(StoreContract):
    name, reading, broken = "redis", "LRANGE things 0 -1", "DEL things"
    refusal = redis.ResponseError

    def write(self, url, value):
        with redis.Redis.from_url(url) as client:
            client.rpush("things", value)


@pytest.mark.slow
class TestMysql(StoreContract):
    name, reading, broken = "mysql", "select value from things", "drop table things"
    refusal = pymysql.OperationalError

    def write(self, url, value):
        with mysql_session(url) as session, session.cursor() as cursor:
            cursor.execute("create table if not exists things (value text)")
            cursor.execute("insert into things values (%s)", [value])


@pytest.mark.slow
class TestRabbitmq(StoreContract):
    name, reading, broken, resolution = "rabbitmq", "things", "two more words", 1

    def write(self, url, value):
        with pika.BlockingConnection(pika.URLParameters(url)) as connection:
            channel = connection.channel()
            channel.confirm_delivery()
            channel.queue_declare("things", durable=True)
            channel.basic_publish("", "things", value, pika.BasicProperties(delivery_mode=2))


class TestSqs(StoreContract):
    name, reading, broken = "sqs", "things", "two more words"

    def write(self, url, value):
        with closing(sqs_client(url)) as client:
            queue = client.create_queue(QueueName="things")["QueueUrl"]
            client.send_message(QueueUrl=queue, MessageBody=value)


@pytest.mark.slow
class TestKafka(StoreContract):
    name, reading, broken = "kafka", "things", "two more words"

    def write(self, url, value):
        produce(url.removeprefix("kafka://"), "things", value)


@pytest.mark.slow
class TestMongodb(StoreContract):
    name, reading, broken = "mongodb", "things.find({}, {value: 1})", "things.find({$no: 1})"

    def write(self, url, value):
        with pymongo.MongoClient(url) as client:
            client.get_default_database().things.insert_one({"value": value})


def test_every_store_of_the_registry_is_held_to_the_contract():
    assert STORES.keys() <= {suite.name for suite in StoreContract.__subclasses__()}


def test_nothing_outside_their_folder_names_a_store():
    package, names = Path(crashsweep.__file__).parent, re.compile("|".join(STORES), re.IGNORECASE)
    sources = [path for kind in ("py", "js", "css", "c") for path in package.rglob(f"*.{kind}")]
    naming = {path.relative_to(package) for path in sources if names.search(path.read_text())}
    assert {path.parts[0] for path in naming if "demo-files" not in path.parts} == {"stores"}
