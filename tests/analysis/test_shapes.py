import pytest

from crashsweep.analysis.baseline.shapes import shape_of
from crashsweep.model.exchange import Command, Request


def sql(text, closes=None):
    return shape_of("postgres", Request((Command(text),), closes))


def redis(text):
    verb, *args = text.split()
    return shape_of("redis", Request((Command(verb, tuple(args)),)))


@pytest.mark.parametrize(
    ("text", "name", "reads"),
    [
        ("select status from orders where id = $1", "SELECT orders", True),
        ("select claim_job($1)", "SELECT claim_job", False),
        ("select * from fetch_job($1)", "SELECT fetch_job", False),
        ("select id from jobs for update skip locked", "SELECT jobs", True),
        ('with x as (select 1) update "shop"."orders" set a = 1', "UPDATE orders", False),
        ("insert into t values (1) on conflict do update set a = 1", "INSERT t", False),
    ],
)
def test_only_a_statement_that_cannot_write_is_a_read(text, name, reads):
    assert sql(text)[1:3] == (f"postgres {name}", reads)


@pytest.mark.parametrize("mode", ["update skip locked", "no key update", "share", "key share"])
def test_a_read_that_locks_says_so(mode):
    assert sql(f"select id from jobs for {mode}").locks
    assert not sql("select id from jobs").locks


def test_a_commit_is_named_for_its_write():
    assert sql("update orders set a = 1", "COMMIT").name == "postgres COMMIT (UPDATE orders)"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("HSET job:8bf11ecd-2b53-4e76-a453-2d61a6999cc7 a", "HSET job:482913057 b"),
        ("BRPOP high low 1", "BRPOP low high 1"),
        ("INCR stats:2026-12-25", "INCR stats:2027-01-01"),
    ],
)
def test_what_varies_between_runs_is_not_in_a_shape(one, other):
    assert redis(one) == redis(other) != redis("HSET queue a")
