import os
import sys
import threading

from dbos import DBOS
from pay import post_charge

URL = os.environ["DATABASE_URL"]
DBOS(config={"name": "shop", "system_database_url": URL, "enable_otlp": False})


@DBOS.step()
def charge_step(order):
    post_charge(order)


@DBOS.workflow(name="charge")
def charge(order):
    charge_step(order)


if __name__ == "__main__":
    DBOS.launch()
    DBOS.register_queue("charges")
    if sys.argv[1:] == ["setup"]:
        DBOS.destroy()
    else:
        threading.Event().wait()
