import os
import sys

from pay import post_charge
from redis import Redis
from rq import Queue, Retry

order = sys.argv[1]
queue = Queue(connection=Redis.from_url(os.environ["REDIS_URL"]))
queue.enqueue(post_charge, order, key=f"order-{order}", retry=Retry(max=3))
