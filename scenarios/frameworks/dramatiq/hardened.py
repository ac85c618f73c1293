import os
import sys

import dramatiq
from dramatiq.brokers.redis import RedisBroker
from pay import post_charge

dramatiq.set_broker(RedisBroker(url=os.environ["REDIS_URL"]))


@dramatiq.actor
def charge(order):
    post_charge(order, key=f"order-{order}")


if __name__ == "__main__":
    charge.send(sys.argv[1])
