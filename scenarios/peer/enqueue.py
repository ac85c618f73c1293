"""Adds one order and its job or, with no argument, makes the table."""

import os
import sys

import psycopg
from redis import Redis
from rq import Queue, Retry
from shop.jobs import charge

with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as db:
    if not sys.argv[1:]:
        db.execute("create table orders(id int primary key, amount int, status text)")
        sys.exit()
    order = int(sys.argv[1])
    db.execute("insert into orders values (%s, 100, 'new')", [order])
queue = Queue("pay", connection=Redis.from_url(os.environ["REDIS_URL"]))
queue.enqueue(charge, order, False, job_id=str(order), retry=Retry(max=2))
