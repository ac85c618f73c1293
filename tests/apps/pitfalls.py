"""A worker on Postgres with a job for each way to be misjudged. JOB names it; FIXED mends it."""

import contextlib
import datetime
import json
import os
import random
import sys
import time
import urllib.error
import urllib.request
import uuid

import psycopg

JOB, FIXED = os.environ["JOB"], bool(os.environ.get("FIXED"))
SCHEMA = """
create table jobs (id bigint primary key, status text default 'queued', lease timestamptz,
                   claims int default 0, tries int default 0, paid int default 0, error text,
                   phone text default '2125550142');
create table worker_leases (id bigint primary key, balance int, until date default current_date);
create table vouchers (job bigint primary key, code text);
create table mailed (job bigint primary key, code text);
create table invoices (number serial, job bigint unique, took int);
create table runs (job bigint);
"""
CLAIM = """
update jobs set status = 'running', claims = claims + 1, lease = now() + %s::interval
where status = 'queued' or (status = 'running' and lease < now()) returning id, claims
"""
db = psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)
unsent = []


def post(path, key=None, **fields):
    headers = {"Content-Type": "application/json", **({"Idempotency-Key": key} if key else {})}
    url, body = os.environ["PROVIDER_URL"] + path, json.dumps(fields).encode()
    urllib.request.urlopen(urllib.request.Request(url, body, headers), timeout=10).close()


def charge(job, **fields):
    post("/charges", f"charge-{job}", order=job, **fields)


def value(query, *given):
    return db.execute(query, given).fetchone()[0]


def done(job, status="done"):
    db.execute("update jobs set status = %s where id = %s", [status, job])


def and_then_done(job, write):
    charge(job)
    with db.transaction() if FIXED else contextlib.nullcontext():
        db.execute(write, [job])
        done(job)


def credits_a_balance(job, claims):
    and_then_done(job, "update worker_leases set balance = balance + 900 where id = %s")


def extends_by_a_day(job, claims):
    and_then_done(job, "update worker_leases set until = until + 1 where id = %s")


def pays_in_the_queues_row(job, claims):
    db.execute("update jobs set tries = tries + 1 where id = %s", [job])
    and_then_done(job, "update jobs set paid = paid + 1 where id = %s")


def logs_each_run(job, claims):
    db.execute("insert into runs values (%s)", [job])
    charge(job)
    done(job)


def texts_a_phone(job, claims):
    phone = value("select phone from jobs where id = %s", job)
    charge(job, phone=phone if FIXED or claims == 1 else "2125550150")
    done(job)


def names_a_day(job, claims):
    days = 30 if FIXED or claims == 1 else 60
    due = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days)
    charge(job, note=f"Pay by {due:%d/%m/%Y}, at {due:%H:%M}", attempt=claims)
    done(job)


def sends_a_voucher(job, claims):
    code = str(uuid.uuid4())
    db.execute("insert into vouchers values (%s, %s) on conflict do nothing", [job, code])
    charge(job, code=value("select code from vouchers where job = %s", job) if FIXED else code)
    done(job)


def stores_a_voucher_twice(job, claims):
    code = str(uuid.uuid4())
    db.execute("insert into vouchers values (%s, %s) on conflict do nothing", [job, code])
    code = value("select code from vouchers where job = %s", job) if FIXED else code
    db.execute("insert into mailed values (%s, %s) on conflict do nothing", [job, code])
    charge(job)
    done(job)


def numbers_an_invoice(job, claims):
    began = time.time()
    with db.transaction():
        db.execute("insert into invoices (job) values (%s) on conflict do nothing", [job])
        number = value("select number from invoices where job = %s", job)
    charge(job, invoice=f"INV-{number if FIXED else number + claims - 1:05}")
    db.execute("update invoices set took = %s where job = %s", [int(time.time() - began), job])
    done(job)


def reports_usage(job, claims):
    charge(job)
    post("/usage", f"usage-{job}" if FIXED else None, units=int(os.environ.get("UNITS", "5")))
    done(job)


def sends_it_with_the_next(job, claims):
    unsent.append(job)
    with contextlib.nullcontext() if FIXED else contextlib.suppress(OSError):
        while unsent:
            post("/charges", f"charge-{unsent[0]}" if FIXED else None, order=unsent[0])
            unsent.pop(0)
    done(job)


def forgets_the_amount(job, claims):
    try:
        charge(job, amount=5000 if FIXED or claims == 1 else None)
    except urllib.error.HTTPError as error:
        if error.code != 400:
            raise
        return done(job, "failed")
    return done(job)


def ships_unpaid(job, claims):
    try:
        charge(job)
    finally:
        if not (FIXED and sys.exception()):
            post("/shipments", f"ship-{job}", order=job)
    done(job)


def names_its_columns_anew(job, claims):
    """Each run's statement has another shape, as when an ORM takes its columns from a set."""
    alias = "".join(random.choices("ghijklmnopq", k=random.randrange(5, 15)))
    and_then_done(job, f"update worker_leases as {alias} set balance = balance + 1 where id = %s")


def charges(job, claims):
    post("/charges", f"charge-{job}" if FIXED else None, order=job)
    done(job)


def work():
    if JOB == "reports_usage":
        post("/usage", units=0)
    while True:
        claimed = db.execute(CLAIM, [os.environ.get("LEASE", "5 min")]).fetchall()
        for job, claims in claimed:
            try:
                globals()[JOB](job, claims)
            except OSError as error:
                db.execute("update jobs set error = %s where id = %s", [str(error), job])
        time.sleep(0 if claimed else 60)
        if not claimed and os.environ.get("LEAVES"):
            return


if __name__ == "__main__":
    if sys.argv[1:] == ["setup"]:
        db.execute(SCHEMA)
    elif sys.argv[1:]:
        with db.transaction():
            db.execute("insert into jobs (id) values (%s)", sys.argv[1:])
            opening = random.randrange(10**6)
            db.execute("insert into worker_leases values (%s, %s)", [sys.argv[1], opening])
    else:
        work()
