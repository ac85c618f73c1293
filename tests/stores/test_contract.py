import re
from pathlib import Path

import psycopg
import redis

import crashsweep
from crashsweep.stores.registry import STORES
from tests.stores.contract import StoreContract


class TestPostgres(StoreContract):
    name, reading, broken = "postgres", "select value from things", "select from nowhere"
    refusal = psycopg.errors.ReadOnlySqlTransaction

    def write(self, url, value):
        with psycopg.connect(url, autocommit=True, sslmode="disable") as session:
            session.execute("create table if not exists things (value text)")
            session.execute("insert into things values (%s)", [value])


class TestRedis(StoreContract):
    name, reading, broken = "redis", "LRANGE things 0 -1", "DEL things"
    refusal = redis.ResponseError

    def write(self, url, value):
        with redis.Redis.from_url(url) as client:
            client.rpush("things", value)


def test_every_store_of_the_registry_is_held_to_the_contract():
    assert STORES.keys() <= {suite.name for suite in StoreContract.__subclasses__()}


def test_nothing_outside_their_folder_names_a_store():
    package, names = Path(crashsweep.__file__).parent, re.compile("|".join(STORES), re.IGNORECASE)
    sources = [path for kind in ("py", "js", "css", "c") for path in package.rglob(f"*.{kind}")]
    naming = {path.relative_to(package) for path in sources if names.search(path.read_text())}
    assert {path.parts[0] for path in naming if "demo-files" not in path.parts} == {"stores"}
