import os
import sys

from celery import Celery
from pay import post_charge

app = Celery("hardened", broker=os.environ["REDIS_URL"])
app.conf.task_reject_on_worker_lost = True


@app.task(name="charge", acks_late=True, autoretry_for=[OSError], retry_backoff=True)
def charge(order):
    post_charge(order, key=f"order-{order}")


if __name__ == "__main__":
    charge.delay(sys.argv[1])
