"""The clean run is checked first, and nothing passes on silence."""

import socket
import sys

import pytest

from crashsweep.model.errors import CannotRun
from tests.targets import CHARGE, STATE, TINY, recorded, sweep, write


@pytest.mark.parametrize(
    ("traits", "tables", "keys", "verdict", "words"),
    [
        ("constant-key", "", {}, "fail", "it sent the first job's key"),
        ("", '[expect]\neffects = { "POST /charges" = 2 }', {}, "fail", "`expect` says 2"),
        ("", STATE + '[expect]\nstate = { order = [["sent"]] }', {}, "fail", '[["paid"]]'),
        ("", '[invariant]\nnone = { redis = "GET order:{job}" }', {}, "fail", "invariant.none"),
        ("no-effect", "", {}, "inconclusive", "nothing to observe"),
        ("coin", "", {}, "inconclusive", "does not repeat"),
        ("", "", {"services": ["redis", "postgres"]}, "inconclusive", "sent to postgres"),
        ("", "", {"enqueue": "true"}, "inconclusive", "did nothing with the job"),
    ],
)
def test_an_unfit_clean_run_stops_the_sweep(tmp_path, traits, tables, keys, verdict, words):
    report = sweep(write(tmp_path, traits, tables, **keys), "kill")
    assert (report.verdict, report.trials) == (verdict, ())
    assert words in report.problems[0].message


def test_the_points_are_the_jobs_own_operations(tmp_path):
    with recorded(write(tmp_path, tables='[expect]\neffects = { "POST /charges" = 1 }')) as session:
        case = session.recorded.cases["default"]
    enqueue, claim, charge, finish, *idle = case.points
    assert [point.name for point in idle] == ["redis empty poll (idle)", "redis start-up (idle)"]
    assert (enqueue.process, claim.whens) == ("enqueue", ("after",))
    assert (charge.name, charge.whens) == (CHARGE, ("before", "after"))
    assert finish.name == "redis MULTI (SET order:*)"
    said = (*case.notes, *case.method)
    assert "compared with the clean run: redis order:{job}" in said
    assert "not compared, as the queue's own or too big: redis attempts" in said
    assert "state not checked, beyond redis order:{job}" in case.notes


def test_a_poll_that_only_says_there_is_work_makes_a_claim_of_the_read_that_follows(tmp_path):
    with recorded(write(tmp_path, "asks-first looks-first")) as session:
        written = session.recorded.criteria["default"].baseline.written
    assert [name for name, each in written.items() if each.of_queue] == ["redis jobs"]


def python(code):
    return [sys.executable, "-c", code]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"worker": "no-such-program"}, "worker cannot start"),
        ({"worker": python("raise SystemExit('bad config')")}, "(?s)status 1.*bad config"),
        ({"setup": python("raise SystemExit('no schema')")}, "(?s)setup exited.*no schema"),
        ({"enqueue": python("raise SystemExit('no queue')")}, "(?s)enqueue exited.*no queue"),
        ({"worker": "sleep 1000000"}, "never connected.*REDIS_URL"),
        ({"worker": ["sh", "-c", f"{' '.join(TINY)} &"]}, "went into the background"),
    ],
)
def test_a_command_that_does_not_work_is_named_with_its_output(tmp_path, keys, words):
    with pytest.raises(CannotRun, match=words):
        sweep(write(tmp_path, **keys), "kill")


def test_the_callers_addresses_never_reach_a_worker(tmp_path, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgresql://the-callers-own")
    monkeypatch.setenv("REDIS_URL", "redis://the-callers-own")
    worker = ["sh", "-c", f"env > seen; exec {' '.join(TINY)}"]
    with recorded(write(tmp_path, worker=worker)):
        seen = (tmp_path / "seen").read_text()
    assert "REDIS_URL=redis://" in seen
    assert "the-callers-own" not in seen


def test_a_connection_past_the_relay_stops_the_sweep_unless_it_is_declared(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as own:
        port = own.getsockname()[1]
        code = f"""if True:
            import runpy, socket
            link = socket.create_connection(("127.0.0.1", {port}))
            runpy.run_path({TINY[-1]!r}, run_name="__main__")"""
        with pytest.raises(CannotRun, match=f"{port}, past the relay"):
            sweep(write(tmp_path, worker=python(code)), "kill")
        with recorded(write(tmp_path, worker=python(code), direct=[port])) as session:
            assert not session.recorded.problems
