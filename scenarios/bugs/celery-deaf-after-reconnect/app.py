import os
import sys

from celery import Celery
from pay import post

app = Celery("shop", broker=os.environ["REDIS_URL"])
app.conf.update(task_acks_late=True, broker_connection_retry_on_startup=True)


@app.task(name="charge", autoretry_for=(OSError,), retry_backoff=True)
def charge(order_id):
    post("/charges", order_id)


if __name__ == "__main__":
    charge.delay(int(sys.argv[1]))
