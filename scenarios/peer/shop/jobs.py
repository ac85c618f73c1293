import json
import os
import urllib.request

import psycopg


def post(path, body, key=None):
    headers = {"Idempotency-Key": key} if key else {}
    request = urllib.request.Request(
        os.environ["PROVIDER_URL"] + path, json.dumps(body).encode(), headers
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        request, timeout=5
    ) as reply:
        return json.load(reply)


def charge(order_id, keyed):
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as db:
        amount, status = db.execute(
            "select amount, status from orders where id=%s", [order_id]
        ).fetchone()
        if status == "paid":
            return
        post(
            "/charges",
            {"order": order_id, "amount": amount},
            f"charge-{order_id}" if keyed else None,
        )
        db.execute("update orders set status='paid' where id=%s", [order_id])


def always_fails(order_id):
    post("/down", {"order": order_id})
