import contextlib
import re
from pathlib import Path

import pytest

from crashsweep.config.load import load_target
from crashsweep.model.errors import UsageError

BASE = 'worker = "w"\nenqueue = "e"\nservices = ["redis"]\n'
ROUTE = '[route."POST /a"]\n'
ACCEPT = '[[accept]]\ncheck = "lost-effect"\n'


@pytest.fixture
def path(tmp_path):
    return tmp_path / "crashsweep.toml"


def complaint(path):
    with pytest.raises(UsageError) as raised:
        load_target(path)
    assert str(raised.value).startswith(f"{path}: ")
    return str(raised.value).removeprefix(f"{path}: ")


@pytest.mark.parametrize(
    ("text", "key", "advice"),
    [
        ("horizn = 1", "horizn", "did you mean 'horizon'?"),
        ("workers = true", "workers", "whole number"),
        ("jobs = 0", "jobs", "from 1"),
        ('grace = "30 parsecs"', "grace", '"30s"'),
        ('horizon = "forever"', "horizon", "that ends"),
        ('setup = "a \'b"', "setup", "unbalanced quotes"),
        ('setup = "a && b"', "setup", "sh -c"),
        ('setup = "a|b"', "setup", "sh -c"),
        ('setup = "a $DATABASE_URL"', "setup", "sh -c"),
        ('setup = "a\\nb"', "setup", "a second line"),
        ('setup = "A=1 b"', "setup", "under [env]"),
        ("setup = []", "setup", "empty"),
        ('faults = ["kil"]', "faults", "did you mean 'kill'?"),
        ("[env]\nworkers = 2", "env.workers", "top-level"),
        ("[env]\nA = [1]", "env.A", "a string"),
        ('[state]\nescalated = "select 1"', "state.escalated", "top-level"),
        ('[expect.state]\nfaults = ["kill"]', "expect.state.faults", "top-level"),
        (ROUTE + "grace = 1", 'route."POST /a".grace', "top-level"),
        ('[sidecar]\nenqueue = "a"', "sidecar.enqueue", "cannot be named"),
        ('[sidecar]\nworker = "a"', "sidecar.worker", "cannot be named"),
        ("[service.postgres]", "service.postgres", "to services"),
        ("[service.redsi]", "service.redsi", "did you mean 'redis'?"),
        ('[state]\na = "select 1"', "state.a", "needs postgres"),
        ('[state]\na = { redis = "GET \'a" }', "state.a", "unbalanced"),
        ("[expect]\nstate.a = [[1]]", "expect.state.a", "no query"),
        ('state.a.redis = "GET a"\nexpect.state.a = [1]', "expect.state.a", "list of rows"),
        ('[route."/a"]', 'route."/a"', "POST /charges"),
        ('[route."PSOT /a"]', 'route."PSOT /a"', "did you mean 'post'?"),
        ('[route."POST a"]', 'route."POST a"', "starts with /"),
        (ROUTE + '[route."post /a/"]', 'route."post /a/"', "same route"),
        ('[route."PUT /{a}"]\n[route."PUT /{b}"]', 'route."PUT /{b}"', "same route"),
        (ROUTE + "undoneby = 1", 'route."POST /a".undoneby', "did you mean 'undone_by'?"),
        (ROUTE + "reply.at = 2026-01-01", 'route."POST /a".reply', "JSON"),
        (ROUTE + "reply = [nan]", 'route."POST /a".reply', "JSON"),
        (ROUTE + 'deadline = "X"', 'route."POST /a".deadline', "header"),
        ("[provider.crm]", "provider.crm", "needs app"),
        ('[provider.a]\npreset = "strip"', "provider.a.preset", "did you mean 'stripe'?"),
        ('[provider.a]\napp = "fakes"', "provider.a.app", "module:attribute"),
        ('[case.a]\nrefuse."POST /a" = 200', 'case.a.refuse."POST /a"', "400 to 599"),
        ("[expect]\n[case.default.expect]", "case.default.expect", "keep one"),
        ("[fault.kill]\nduration = 1", "fault.kill", "no duration"),
        (ACCEPT + 'reason = "r"', "accept[1].fault", "missing"),
        (ACCEPT + 'fault = "kill"', "accept[1].reason", "missing"),
        (ACCEPT + 'fault = "kill"\nreason = "r"\ncase = "x"', "accept[1].case", "default"),
        (
            'accept = { check = "lost", fault = "kill", reason = "r" }',
            "accept.check",
            "lost-effect",
        ),
    ],
)
def test_a_bad_value_names_its_key_and_the_way_out(path, text, key, advice):
    path.write_text(BASE + text)
    assert complaint(path).startswith(f"{key}: ")
    assert advice in complaint(path)


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (b"", "worker: missing"),
        (b"[env]\n" + BASE.encode(), "env.worker: 'worker' is a top-level key"),
        (b"a = 1\ngrace = 30s", "line 2"),
        (b"grace = 30s", "need quotes"),
        (b"[route.POST /a]", "route in quotes"),
        ("worker = \u201cw\u201d".encode(), "straight quotes"),
        ("worker =\xa0'w'".encode(), "no-break space"),
        ("\n# café".encode("cp1252"), "line 2 is not UTF-8"),
        (BASE.encode("utf-16"), "not UTF-8"),
        (BASE.encode("utf-16-le"), "not UTF-8"),
        pytest.param(b"a = " + b"[" * 5000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_file_names_the_cause(path, content, advice):
    path.write_bytes(content)
    assert advice in complaint(path)


def test_a_missing_file_and_a_folder_are_told_apart(path):
    assert "no such file" in complaint(path)
    assert "is a folder" in complaint(path.parent)


def test_a_complaint_quotes_no_secret(path):
    path.write_text(BASE + '[env]\nAPI_KEY = "hunter2')
    assert "hunter2" not in complaint(path)


@pytest.mark.parametrize(
    "value", ['""', '"x"', "-1", "nan", "true", "12:00:00", "[]", "[[1]]", "{}", "{ a = {} }"]
)
def test_no_value_of_any_key_gives_a_traceback(path, value):
    everything = (Path(__file__).parent / "everything.toml").read_text()
    texts = [BASE + f"{key} = {value}" for key in re.findall(r"(?m)^\[+(\w+)", everything)]
    for found in re.finditer(r"(?m)^\w+ = (.*)", everything):
        texts.append(everything[: found.start(1)] + value + everything[found.end(1) :])
    for text in texts:
        path.write_text(text)
        with contextlib.suppress(UsageError):
            load_target(path)
