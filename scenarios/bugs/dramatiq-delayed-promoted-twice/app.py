import os
import sys

import dramatiq
from dramatiq.brokers.redis import RedisBroker
from pay import post

dramatiq.set_broker(RedisBroker(url=os.environ["REDIS_URL"]))


@dramatiq.actor
def remind(order_id):
    post("/reminders", order_id)


if __name__ == "__main__":
    remind.send_with_options(args=(int(sys.argv[1]),), delay=60_000)
