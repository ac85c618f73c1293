import os

import provider
import psycopg
import pytest
import redis
from pytest_obligation import configure
from pytest_obligation.integrations.redis import redis_host

os.environ["PROVIDER_URL"] = provider.start()
R = redis.Redis.from_url(os.environ["REDIS_URL"])
DB = psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)
DB.execute("create table if not exists orders(id serial primary key, amount int, status text)")
configure(redis_host(R, {"shop"}))


@pytest.fixture
def clean():
    R.flushdb()
