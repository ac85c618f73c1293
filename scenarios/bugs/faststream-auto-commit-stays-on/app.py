"""`python app.py` consumes orders, and `python app.py ID` produces one."""

import asyncio
import os
import sys

from faststream import AckPolicy, FastStream
from faststream.confluent import KafkaBroker
from pay import post_charge

broker = KafkaBroker(os.environ["KAFKA_BOOTSTRAP_SERVERS"])


@broker.subscriber(
    "orders", group_id="billing", auto_offset_reset="earliest", ack_policy=AckPolicy.NACK_ON_ERROR
)
async def charge(order: int):
    await asyncio.sleep(8)  # Stands for a fraud check, which outlasts the pause between commits.
    await asyncio.to_thread(post_charge, order)


async def produce(order):
    await broker.connect()
    await broker.publish(order, "orders")
    await broker.stop()


asyncio.run(produce(int(sys.argv[1])) if sys.argv[1:] else FastStream(broker).run())
