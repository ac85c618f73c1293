import os
import sys
import threading

from dbos import DBOS, Queue
from pay import post

URL = os.environ["DATABASE_URL"]
DBOS(
    config={
        "name": "shop",
        "system_database_url": URL,
        "enable_otlp": False,
        "run_admin_server": False,
    }
)
orders = Queue("orders")


@DBOS.step(retries_allowed=True)
def charge(order_id):
    post("/charges", order_id)


@DBOS.step(retries_allowed=True)
def receipt(order_id):
    post("/receipts", order_id)


@DBOS.workflow()
def fulfil(order_id):
    charge(order_id)
    receipt(order_id)


if __name__ == "__main__":
    DBOS.launch()
    if sys.argv[1:] == ["setup"]:
        DBOS.destroy()
    else:
        threading.Event().wait()
