import asyncio
import inspect
import os

from pay import post
from taskiq_redis import RedisStreamBroker

options = {}
if "unacknowledged_lock_timeout" in inspect.signature(RedisStreamBroker.__init__).parameters:
    options["unacknowledged_lock_timeout"] = 30  # not every release has this setting
broker = RedisStreamBroker(os.environ["REDIS_URL"], **options)


@broker.task(task_name="charge")
async def charge(order_id):
    await asyncio.to_thread(post, "/charges", order_id)
