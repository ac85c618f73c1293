import asyncio
import inspect
import os

from pay import post
from taskiq_redis import RedisStreamBroker

options = {"xread_block": 500}
if "idle_timeout" in inspect.signature(RedisStreamBroker.__init__).parameters:
    options["idle_timeout"] = 3000  # not every release has this setting
broker = RedisStreamBroker(os.environ["REDIS_URL"], **options)


@broker.task(task_name="charge")
async def charge(order_id):
    await asyncio.to_thread(post, "/charges", order_id)
