"""`python app.py` consumes orders, and `python app.py ID` produces one."""

import asyncio
import os
import sys

from faststream import FastStream
from faststream.kafka import KafkaBroker
from faststream.kafka.annotations import KafkaMessage
from pay import post_charge

broker = KafkaBroker(os.environ["KAFKA_BOOTSTRAP_SERVERS"])


@broker.subscriber("orders", group_id="billing", auto_offset_reset="earliest", auto_commit=False)
async def charge(order: int, message: KafkaMessage):
    try:
        await asyncio.to_thread(post_charge, order)
    except OSError:
        await asyncio.sleep(5)
        await message.nack()


async def produce(order):
    async with broker:
        await broker.publish(order, "orders")


asyncio.run(produce(int(sys.argv[1])) if sys.argv[1:] else FastStream(broker).run())
