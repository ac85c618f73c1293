"""Each check, tripped by a worker with one flaw. Without the flaw, the same worker passes."""

import pytest

from crashsweep.analysis.checks.catalogue import CHECKS
from crashsweep.faults.kinds import EVERY_FAULT, KINDS
from tests.targets import CHARGE, SAGA, STATE, first, found, sweep, write

AFTER_CHARGE = f"kill after {CHARGE}"
FINISH = "redis MULTI (SET order:*)"


@pytest.mark.slow
def test_the_worker_without_a_flaw_passes_every_fault_strictly(tmp_path):
    report = sweep(write(tmp_path, tables=STATE), *EVERY_FAULT, "duplicate", strict=True)
    # It keeps its jobs in Redis alone, so it has nothing to rebuild them from.
    losing = [trial.id for trial in report.trials if "data lost" in trial.id and trial.findings]
    others = [(t.id, t.findings, t.reason) for t in report.trials if t.id not in losing]
    assert [trial for trial in others if trial[1] or trial[2]] == []
    assert f"restart (data lost) after {FINISH}" in losing
    landing = {name for name, kind in KINDS.items() if not kind.of_webhooks} - {"deliver-twice"}
    assert {trial.faults[0].fault for trial in report.trials} == landing


@pytest.mark.parametrize(
    ("traits", "route", "fix"),
    [
        ("no-key", "", "if the provider honours one, send an Idempotency-Key derived from"),
        ("random-key", "", "the Idempotency-Key changed between attempts"),
        ("", 'key_ttl = "1m"', "the key had expired"),
        ("", 'idempotency = "none"', "the provider takes no key"),
    ],
)
def test_a_duplicate_is_found_in_its_window_with_a_fix_from_the_evidence(
    tmp_path, traits, route, fix
):
    report = sweep(write(tmp_path, traits, f'[route."POST /charges"]\n{route}'), "kill")
    assert found(report) == {"duplicate-effect": [AFTER_CHARGE, f"kill before {FINISH}"]}
    assert first(report).message == "POST /charges took effect twice"
    assert first(report).fix.startswith(fix)
    assert report.verdict == "fail"


def test_delivery_at_least_once_excuses_a_duplicate(tmp_path):
    route = '[route."POST /charges"]\ndelivery = "at-least-once"'
    assert found(sweep(write(tmp_path, "no-key", route), "kill", points=(CHARGE,))) == {}


def test_a_frozen_worker_and_its_peer_both_charge(tmp_path):
    report = sweep(write(tmp_path, "no-key"), "freeze", "race", points=("redis EVAL*",))
    [frozen] = found(report)["duplicate-effect"]
    assert frozen.startswith("freeze after redis EVALSHA")


@pytest.mark.parametrize(
    ("traits", "told"), [("ack-first", "is gone from the store"), ("no-expiry", "is still there")]
)
def test_a_lost_job_is_told_from_a_stuck_one(tmp_path, traits, told):
    report = sweep(write(tmp_path, traits), "kill", points=(CHARGE,))
    left_unpaid = [f"kill after {CHARGE}"]
    assert found(report) == {"lost-effect": [f"kill before {CHARGE}"], "state-differs": left_unpaid}
    assert told in first(report).message


def test_a_charge_recorded_as_failed_is_seen_by_state_alone(tmp_path):
    report = sweep(write(tmp_path, "gives-up", STATE), "timeout", points=(CHARGE,))
    assert found(report)["inconsistent-state"] == [f"timeout after {CHARGE}"]
    assert '"failed"' in report.trials[-1].findings[0].message


@pytest.mark.parametrize(
    ("traits", "check", "message"),
    [
        ("skips-refund", "inconsistent-state", "POST /charges was not undone by POST /refunds"),
        ("no-refund-key", "duplicate-effect", "POST /refunds took effect twice"),
    ],
)
def test_a_crash_mid_compensation(tmp_path, traits, check, message):
    path = write(tmp_path, f"saga {traits}", SAGA)
    report = sweep(path, "kill", cases=("out-of-stock",), points=("*/refunds",))
    assert list(found(report)) == [check]
    assert message in first(report).message


@pytest.mark.parametrize(
    ("traits", "fault", "check"),
    [
        ("hangs", "disconnect", "stalled-worker"),
        ("sulks", "disconnect", "stalled-worker"),
        ("crashes", "disconnect", "worker-exit"),
        ("ignores-sigterm", "sigterm", "slow-shutdown"),
        ("no-handler", "sigterm", "stranded-claim"),
    ],
)
def test_a_worker_that_does_not_go_on_or_stop_properly(tmp_path, traits, fault, check):
    polls = {"POLL": "1"} if check == "stranded-claim" else {}
    report = sweep(write(tmp_path, traits, env=polls), fault, points=(FINISH,))
    assert set(found(report)) - {"state-differs"} == {check}
    assert report.verdict == ("pass" if CHECKS[check].warning else "fail")


@pytest.mark.parametrize(
    ("traits", "fault", "check", "words"),
    [
        ("no-limit", "always-500", "unbounded-retry", "a failing call"),
        ("no-limit", "always-kill", "unbounded-retry", "a job that kills it"),
        ("no-backoff", "always-500", "retry-storm", "no growing pause"),
        ("no-backoff", "http-429", "retry-storm", "Retry-After said"),
        ("retries-refusal", "http-400", "retried-permanent", "refused for good"),
    ],
)
@pytest.mark.slow
def test_retries_that_never_end_or_never_pause(tmp_path, traits, fault, check, words):
    path = write(tmp_path, traits, "[limit]\nattempts = 12", {"LEASE": "40"})
    report = sweep(path, fault, strict=True, points=(CHARGE,))
    assert list(found(report)) == [check]
    assert words in first(report).message
    assert report.verdict == "fail"


def test_an_order_that_is_saved_but_never_queued(tmp_path):
    report = sweep(write(tmp_path, "dual-write", STATE), "kill", points=("redis SET*", "*ZADD*"))
    assert found(report) == {
        "lost-effect": [
            "kill enqueue after redis SET order:*",
            "kill enqueue before redis ZADD jobs",
        ]
    }
    assert report.trials[0].endings == ("not-enqueued",)


def test_a_batch_retried_from_its_start_is_a_duplicate(tmp_path):
    report = sweep(write(tmp_path, "batch no-key"), "kill", points=(f"{CHARGE} #2",))
    assert len(found(report)["duplicate-effect"]) == 2
    assert "one item of a batch" in first(report).message


def test_effects_are_attributed_to_their_own_job(tmp_path):
    path = write(tmp_path, "no-key", jobs=3, workers=2)
    report = sweep(path, "kill", points=(f"{CHARGE} #2",))
    assert found(report) == {"duplicate-effect": [f"kill after {CHARGE} #2"]}
    assert report.trials[0].endings == ("complete",) * 3


@pytest.mark.parametrize(
    ("traits", "tables"),
    [
        ("token", '[route."POST /oauth/token"]\neffect = false'),
        ("put", ""),
        ("batch", ""),
        ("saga", SAGA),
    ],
)
def test_ordinary_right_workers_raise_no_alarm(tmp_path, traits, tables):
    path = write(tmp_path, traits, tables)
    report = sweep(path, "kill", "timeout", "http-500", points=("provider *",), strict=True)
    assert found(report) == {}
    assert report.verdict == "pass"


def test_a_users_check_is_a_function_of_the_history(tmp_path):
    def one_attempt_only(history):
        if len(history.effects()) == 1 and history.effects()[0].at > 1:
            yield "the charge came late"

    report = sweep(write(tmp_path), "kill", points=(CHARGE,), checks=[one_attempt_only])
    assert found(report) == {"one-attempt-only": [f"kill before {CHARGE}"]}
