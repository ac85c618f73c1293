"""A worker claims each order under a lease, charges for it, and takes it out of stock.

python shop.py setup | work | ID

It sleeps on a change stream. With TRANSACTION set, its last two writes are made as one.
"""

import os
import sys
from datetime import UTC, datetime, timedelta

from pay import post_charge
from pymongo import MongoClient

client = MongoClient(os.environ["MONGODB_URL"])
db = client.get_default_database()


def claim():
    now = datetime.now(UTC)
    due = {"status": "new", "due": {"$lte": now}}
    return db.orders.find_one_and_update(due, {"$set": {"due": now + timedelta(minutes=5)}})


def finish(order, session=None):
    if db.orders.find_one({"_id": order, "status": "new"}, session=session):
        db.stock.update_one({"_id": "mug"}, {"$inc": {"units": -1}}, session=session)
        db.orders.update_one({"_id": order}, {"$set": {"status": "paid"}}, session=session)


def work():
    inserts = [{"$match": {"operationType": "insert"}}]
    with db.orders.watch(inserts, max_await_time_ms=10_000) as stream:
        while True:
            if not (order := claim()):
                stream.try_next()
                continue
            post_charge(order["_id"])
            if os.environ.get("TRANSACTION"):
                with client.start_session() as session:
                    session.with_transaction(lambda each, id_=order["_id"]: finish(id_, each))
            else:
                finish(order["_id"])


def setup():
    db.stock.insert_one({"_id": "mug", "units": 10})
    db.orders.create_index(["status", "due"])


if sys.argv[1].isdecimal():
    db.orders.insert_one({"_id": int(sys.argv[1]), "status": "new", "due": datetime.now(UTC)})
else:
    globals()[sys.argv[1]]()
