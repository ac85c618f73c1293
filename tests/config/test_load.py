import json
import math
import re
import tomllib
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest

from crashsweep.config.definition import schema
from crashsweep.config.load import load_target
from crashsweep.faults.kinds import EVERY_FAULT, KINDS
from crashsweep.model.errors import UsageError
from crashsweep.model.target import (
    Accept,
    Case,
    Expect,
    Provider,
    Query,
    Route,
    Service,
    Source,
    Target,
)

BASE = 'worker = "w"\nenqueue = "e {job}"\nservices = ["postgres", "redis"]\n'
EVERYTHING = (Path(__file__).parent / "everything.toml").read_text()
SCHEMA = json.loads((files("crashsweep") / "target.schema.json").read_text())
REFERENCE = Path(__file__).parents[2] / "docs" / "target-file.md"


@pytest.fixture
def read(tmp_path):
    def read(text):
        path = tmp_path / "crashsweep.toml"
        path.write_bytes(text.encode())
        return load_target(path)

    return read


def test_three_lines_are_a_whole_target(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = Path("mon café.crashsweep.toml")
    path.write_text(BASE)
    services = (Service("postgres"), Service("redis"))
    assert load_target(path) == Target(tmp_path.resolve() / path, ("w",), ("e", "{job}"), services)


def test_every_key_reaches_the_target(read):
    target = read(EVERYTHING)
    charges = Route(
        "POST",
        "/charges",
        status=202,
        reply={"id": "ch_{effect}", "fee": 0.5},
        idempotency=Source("field", "reference"),
        key_ttl=86400,
        replay_errors=True,
        takes=2,
        deadline=Source("header", "Deadline"),
        lookup="GET /charges/{reference}",
        undone_by="POST /refunds",
        delivery="at-most-once",
    )
    expect = Expect({"POST /charges": 1}, {"order": [["paid", 100]]})
    assert target == Target(
        path=target.path,
        worker=("python", "my worker.py"),
        enqueue=("python", "enqueue.py", "{job}"),
        services=(
            Service("postgres", "16", "pg:16", {"fsync": "off", "a.b": "1"}),
            Service("redis"),
        ),
        setup=("make", "db"),
        workers=2,
        jobs=3,
        grace=30,
        horizon=5400,
        escalated=Query("postgres", "select 1"),
        faults=("kill", "http-429"),
        env={"PORT": "80", "DEBUG": "true", "RATE": "1.50"},
        sidecars={"beat": ("beat", "-n", "1")},
        state={"order": Query("postgres", "select 2"), "stock": Query("redis", "GET stock")},
        invariants={"jobs": Query("postgres", "select 3")},
        routes=(charges, Route("POST", "/token", "auth.x.test", effect=False)),
        providers=(
            Provider("crm", "crm.x.test", app="fakes:crm"),
            Provider("stripe", None, "stripe"),
        ),
        cases=(
            Case(expect=expect),
            Case("sold-out", {"POST /ship": 422}, ("e",), {"A": "b"}, Expect({"SMTP": 0})),
        ),
        durations={"timeout": math.inf},
        accepts=(Accept("lost-effect", ("kill",), ("redis *",), "Known.", "after", "sold-out"),),
    )


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("\n", "\r\n"),
        ("# Every", "\ufeff# Every"),
        ('"30s"', '"30 s"'),
        ('"30s"', "30"),
        ('"30s"', '"30"'),
        ('"90m"', '"1h30m"'),
        ('"90m"', '"90 Min"'),
        ('["postgres", "redis"]', '["PostgreSQL", "Valkey", "redis"]'),
        ("service.postgres", "service.PostgreSQL"),
        ('"POST /', '" post  /'),
        ('"GET /', '"get /'),
        ("https://auth.x.test", "HTTP://Auth.X.test:443"),
        ('"crm.x.test"', '"https://crm.x.test/"'),
        ("SMTP", "mail"),
        ('"16"', "16"),
        ("workers = 2", 'workers = "2"'),
        ("http-429", "HTTP_429"),
        ("at-most-once", "At most once"),
        ("make db", "make\xa0db"),
        ('"make db"', "'''\nmake \\\n  db\n'''"),
        ("[[accept]]", "[accept]"),
        ("\n[expect]", "\n[case.default.expect]"),
    ],
)
def test_a_file_as_people_type_it_gives_the_same_target(read, clean, typed):
    assert clean in EVERYTHING
    assert read(EVERYTHING.replace(clean, typed)) == read(EVERYTHING)


@pytest.mark.parametrize(
    ("name", "route"),
    [
        ("GET /a", Route("GET", "/a", effect=False)),
        ("head /a", Route("HEAD", "/a", effect=False)),
        ("PATCH /a", Route("PATCH", "/a")),
        ("PUT /a", Route("PUT", "/a", idempotency="natural")),
        ("DELETE https://x.test", Route("DELETE", "/", "x.test", idempotency="natural")),
        ("smtp", Route("SMTP", "", idempotency="none")),
    ],
)
def test_a_route_takes_the_defaults_of_its_method(read, name, route):
    assert read(f'{BASE}[route."{name}"]').routes == (route,)


def test_a_topic_is_a_route_of_a_target_that_has_its_store(read):
    table = '[route."kafka receipts"]\n'
    on_kafka = re.sub(r"services *=.*", 'services = ["kafka"]', BASE)
    [route] = read(on_kafka + table).routes
    assert (route.name, route.store, route.effect) == ("KAFKA receipts", "kafka", True)
    assert Route.assumed("POST", "https://x.test/a") == Route("POST", "https://x.test/a")
    with pytest.raises(UsageError, match="needs kafka; add it to services"):
        read(BASE + table)
    with pytest.raises(UsageError, match=r"status.*a record is no request"):
        read(on_kafka + table + "status = 201")


def test_all_faults_leave_out_duplicate_unless_it_is_named(read):
    assert read(BASE + 'faults = "all"').faults == EVERY_FAULT
    assert read(BASE + 'faults = ["all", "kill", "duplicate"]').faults == tuple(KINDS)


def test_the_default_case_is_first_and_keeps_its_expect_to_itself(read):
    target = read(BASE + "[case.a]\n[case.default]\nenv.A = 1\n[expect]\neffects.SMTP = 1")
    default = Case(env={"A": "1"}, expect=Expect({"SMTP": 1}))
    assert target.cases == (default, Case("a"))


def test_quoted_shell_syntax_is_only_text(read):
    assert read(BASE + "setup = '''sh -c \"a && $B\" '|' \\;'''").setup[2:] == ("a && $B", "|", ";")


def test_a_version_keeps_its_last_zero(read):
    assert read(BASE + "service.redis.version = 7.10").services[1].version == "7.10"


def test_the_schema_that_ships_is_the_definitions():
    shipped = (files("crashsweep") / "target.schema.json").read_text()
    assert shipped == schema(), "run `python -m crashsweep.config.definition`"


def test_every_key_is_described_in_the_schema_and_in_the_manual():
    keys = []
    json.loads(
        schema(), object_hook=lambda each: keys.extend(each.get("properties", {}).items()) or each
    )
    pages = (REFERENCE, REFERENCE.with_name("providers.md"), REFERENCE.with_name("stores.md"))
    documented = re.findall(r"`[\[{ ]*(\w+)", "".join(page.read_text() for page in pages))
    assert {"worker", "same_as", "header", "computing"} <= dict(keys).keys() <= set(documented)
    assert all(key["description"] for _, key in keys)


def test_the_schema_takes_every_example_and_no_misspelt_key():
    validator = jsonschema.Draft202012Validator(SCHEMA)
    examples = list((REFERENCE.parents[1] / "scenarios").glob("*/*/crashsweep.toml"))
    assert examples
    for path in examples:
        validator.validate(tomllib.loads(path.read_text()))
    for wrong in ("horizn = 1", "faults = ['kil']", "service.mango = {}", "limit.polls = -1"):
        assert not validator.is_valid(tomllib.loads(BASE + wrong))
