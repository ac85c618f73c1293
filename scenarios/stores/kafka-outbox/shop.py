"""An order is a row in Postgres and a record in Kafka, and its worker charges for it.

python shop.py setup | work | relay | publish ID | outbox ID
"""

import asyncio
import os
import sys

import psycopg
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from pay import post_charge

BROKER = {"bootstrap_servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"]}
db = psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)


async def setup():
    db.execute("create table orders (id bigint primary key, status text)")
    db.execute("create table outbox (order_id bigint primary key)")
    admin = AIOKafkaAdminClient(**BROKER)
    await admin.start()
    await admin.create_topics([NewTopic("orders", num_partitions=3, replication_factor=1)])
    await admin.close()


async def publish(order):
    """A crash between the commit and the produce leaves an order that nobody hears of."""
    db.execute("insert into orders values (%s, 'new')", [order])
    async with AIOKafkaProducer(**BROKER) as producer:
        await producer.send_and_wait("orders", order.encode())


async def outbox(order):
    with db.transaction():
        db.execute("insert into orders values (%s, 'new')", [order])
        db.execute("insert into outbox values (%s)", [order])


async def relay():
    async with AIOKafkaProducer(**BROKER) as producer:
        while True:
            for (order,) in db.execute("select order_id from outbox limit 10").fetchall():
                await producer.send_and_wait("orders", str(order).encode())
                db.execute("delete from outbox where order_id = %s", [order])
            await asyncio.sleep(5)


async def work():
    settings = {"group_id": "billing", "auto_offset_reset": "earliest", "enable_auto_commit": False}
    async with AIOKafkaConsumer("orders", **BROKER, **settings) as consumer:
        async for record in consumer:
            order = record.value.decode()
            await asyncio.to_thread(post_charge, order)
            db.execute("update orders set status = 'paid' where id = %s", [order])
            await consumer.commit()


asyncio.run(globals()[sys.argv[1]](*sys.argv[2:]))
