import asyncio
import os
import sys

import dramatiq
from dramatiq.brokers.redis import RedisBroker
from dramatiq.middleware import AsyncIO
from pay import post

broker = RedisBroker(url=os.environ["REDIS_URL"])
broker.add_middleware(AsyncIO())
dramatiq.set_broker(broker)


@dramatiq.actor(max_retries=3, min_backoff=500, max_backoff=1000)
async def charge(order_id):
    await asyncio.wait_for(asyncio.to_thread(post, "/charges", order_id), timeout=2)


if __name__ == "__main__":
    charge.send(int(sys.argv[1]))
