import os
import sys

from celery import Celery
from pay import post_charge

app = Celery("tasks", broker=os.environ["REDIS_URL"])


@app.task(name="charge")
def charge(order):
    post_charge(order)


if __name__ == "__main__":
    charge.delay(sys.argv[1])
