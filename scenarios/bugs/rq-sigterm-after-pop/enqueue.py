import sys

from pay import post
from redis import Redis
from rq import Queue, Retry
from settings import REDIS_URL

queue = Queue("orders", connection=Redis.from_url(REDIS_URL))
queue.enqueue(post, "/charges", int(sys.argv[1]), retry=Retry(max=3))
