"""A worker on Postgres that is right, until TRAITS names a flaw or a feature to give it."""

import base64
import gzip
import json
import os
import sys
import time
import urllib.request

import psycopg

TRAITS = set(os.environ.get("TRAITS", "").split())
TENANTS = []
SCHEMA = """
create table tenants as select gen_random_uuid() as id;
create table jobs (id serial, payload bytea, status text default 'queued', tries int default 0,
                   owner int, lease timestamptz default '-infinity');
create table orders (id bigint primary key, paid bool default false);
"""
CLAIM = """
update jobs set status = 'running', tries = tries + 1, owner = %s, lease = now() + interval '60 s'
where status <> 'done' and lease < now() returning payload
"""


def connect():
    return psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)


def charge(order):
    key = {} if "no-key" in TRAITS else {"Idempotency-Key": f"charge-{order}"}
    body = json.dumps({"order": order}).encode()
    headers = {"Content-Type": "application/json", **key}
    request = urllib.request.Request(f"{os.environ['PROVIDER_URL']}/charges", body, headers)
    urllib.request.urlopen(request, timeout=10).close()


def handle_in_one(db, order):
    with db.transaction():
        TENANTS[:] = TENANTS or db.execute("select id from tenants").fetchall()
        charge(order)
        db.execute("update jobs set status = 'done' where payload = %s", [packed(order)])


def handle(db, order):
    with db.transaction():
        # With the flaw, a row that another worker has locked is taken for a paid one.
        skip = "skip locked" if "skips-locked" in TRAITS else ""
        unpaid = f"select 1 from orders where id = %s and not paid for update {skip}"
        if db.execute(unpaid, [order]).fetchone():
            charge(order)
            db.execute("update orders set paid = true where id = %s", [order])
    db.execute("update jobs set status = 'done' where payload = %s", [packed(order)])


def packed(order):
    text = json.dumps({"order": order}).encode()
    return base64.b64encode(gzip.compress(text, mtime=0)) if "packs" in TRAITS else text


def work():
    db, began = None, time.time()
    while True:
        try:
            db = db or connect()
            for (payload,) in db.execute(CLAIM, [os.getpid()]).fetchall():
                text = gzip.decompress(base64.b64decode(payload)) if "packs" in TRAITS else payload
                (handle_in_one if "reads-once" in TRAITS else handle)(db, json.loads(text)["order"])
        except (OSError, psycopg.Error):
            db = None
        time.sleep(min(max(20, (time.time() - began) / 20), 300))


def enqueue(order):
    with connect() as db, db.transaction():
        db.execute("select id from tenants where %s > 0", [order])
        db.execute("insert into orders (id) values (%s)", [order])
        with db.cursor().copy("copy jobs (payload) from stdin (format binary)") as copy:
            copy.set_types(["bytea"])
            copy.write_row([packed(order)])


if __name__ == "__main__":
    if sys.argv[1:] == ["setup"]:
        connect().execute(SCHEMA)
    elif sys.argv[1:]:
        enqueue(int(sys.argv[1]))
    else:
        work()
