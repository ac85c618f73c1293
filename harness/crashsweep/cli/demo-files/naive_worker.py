"""A worker as it is often first written. It never loses a job, and it can charge a card twice."""

import json
import os
import sys
import urllib.request

import redis

store = redis.Redis.from_url(os.environ["REDIS_URL"], decode_responses=True, socket_timeout=None)


def charge(order: str) -> None:
    body = json.dumps({"order": order, "amount": 100}).encode()
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{os.environ['PROVIDER_URL']}/charges", body, headers)
    urllib.request.urlopen(request, timeout=10).close()


def work() -> None:
    while store.lmove("working", "orders"):
        print("took back an order that a dead worker had")
    while True:
        order = str(store.blmove("orders", "working", 0))
        charge(order)
        store.lrem("working", 1, order)


if __name__ == "__main__":
    if sys.argv[1:]:
        store.rpush("orders", sys.argv[1])
    else:
        work()
