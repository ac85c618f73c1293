import os
import sys

from pay import post_charge
from procrastinate import App, PsycopgConnector

app = App(connector=PsycopgConnector(conninfo=os.environ["DATABASE_URL"]))


@app.task(name="charge")
def charge(order):
    post_charge(order)


if __name__ == "__main__":
    with app.open():
        charge.defer(order=sys.argv[1])
