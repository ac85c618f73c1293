import os
import sys

import procrastinate
from pay import post

app = procrastinate.App(
    connector=procrastinate.PsycopgConnector(conninfo=os.environ["DATABASE_URL"])
)


@app.task(name="charge", retry=5)
def charge(order_id):
    post("/charges", order_id)


if __name__ == "__main__":
    with app.open():
        charge.defer(order_id=int(sys.argv[1]))
