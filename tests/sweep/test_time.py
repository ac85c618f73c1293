"""The clock must not change a verdict."""

import shutil
import sys
from pathlib import Path

import pytest

from crashsweep import Operation
from crashsweep.clock.virtual.idle import unavailable
from crashsweep.lane.lane import TRIAL_REPEATS
from crashsweep.model.errors import CannotRun
from crashsweep.model.history import Idle, Lifecycle
from crashsweep.model.historyfile import read_history
from crashsweep.model.plan import Fault
from crashsweep.model.thresholds import OVERTIME
from crashsweep.sweep.run import Sweep
from crashsweep.sweep.runner import TrialRunner
from tests.oracle.design import Design
from tests.oracle.sweeps import write_target
from tests.targets import APPS, CHARGE, SELDOM, SHOP, TINY, found, recorded, sweep, write

virtual = pytest.mark.skipif(bool(unavailable()), reason=str(unavailable()))
DAILY = """
import sys, time, tiny
if sys.argv[1:]:
    sys.exit(not tiny.redis("SADD", "subscribers", sys.argv[1]))
while True:
    time.sleep(60 - time.time() % 60)
    tiny.redis("PING")
    if time.strftime("%H:%M", time.gmtime()) == "09:12":
        for job in tiny.redis("SMEMBERS", "subscribers"):
            tiny.call("POST", "/charges", order=job)
"""
AFTERNOON = """
import os, sys, time, tiny
if sys.argv[1:]:
    sys.exit(not tiny.redis("RPUSH", "jobs", sys.argv[1]))
# Another minute for each start, as if by chance. The two watches start in different minutes.
minute = (time.gmtime().tm_min + 20 * tiny.redis("INCR", "starts")) % 60
when = os.environ["WHEN"].replace("??", f"{minute:02}").split()
while True:
    if job := tiny.redis("RPOPLPUSH", "jobs", "held"):
        tiny.call("POST", "/charges", order=job)
        tiny.redis("LREM", "held", 1, job)
    if time.strftime("%H:%M", time.gmtime()) in when:
        tiny.redis("RPOPLPUSH", "held", "spare")
        tiny.redis("RPOPLPUSH", "spare", "jobs")
    time.sleep(1)
"""
MORNING = """
import itertools, os, sys, time, tiny
if sys.argv[1:]:
    sys.exit(not tiny.redis("RPUSH", "jobs", sys.argv[1]))
for turn in itertools.count():
    if turn % int(os.environ["TURNS"]) == 0 and (job := tiny.redis("RPOPLPUSH", "jobs", "held")):
        tiny.redis("SET", "lease", 1, "EX", 600)
        tiny.call("POST", "/charges", order=job)
        tiny.redis("LREM", "held", 1, job)
    if time.strftime("%H:%M", time.gmtime()) == "09:00" and not tiny.redis("EXISTS", "lease"):
        tiny.redis("RPOPLPUSH", "held", "spare")
        tiny.redis("RPOPLPUSH", "spare", "jobs")
    time.sleep(50)
"""
# A second attempt, which makes no second charge, leaves a reminder in memory for the next morning.
REMINDED = """
import sys, time, tiny
if sys.argv[1:]:
    sys.exit(not tiny.redis("RPUSH", "jobs", sys.argv[1]))
doubtful = []
while True:
    if job := tiny.redis("LINDEX", "jobs", 0):
        if tiny.redis("SET", "begun", 1, "NX", "EX", 600):
            tiny.call("POST", "/charges", order=job)
        else:
            doubtful.append(job)
        tiny.redis("LREM", "jobs", 1, job)
    if time.strftime("%H:%M", time.gmtime()) == "09:01" and not tiny.redis("EXISTS", "begun"):
        while doubtful:
            tiny.call("POST", "/charges", order=doubtful.pop())
    time.sleep(50)
"""
A_DAY_LATER = """
import os, sys, time, tiny
if sys.argv[1:]:
    sys.exit(not tiny.redis("SADD", "unpaid", sys.argv[1]))
while True:
    for job in tiny.redis("SMEMBERS", "unpaid"):
        tiny.call("POST", "/charges", key=job, order=job)
        tiny.redis("SET", f"receipt:{job}", "paid")
        tiny.redis("ZADD", "paid", int(time.time()) + 1, job)
        tiny.redis("SREM", "unpaid", job)
    for job in tiny.redis("ZRANGEBYSCORE", "paid", 0, int(time.time()) - 86400):
        tiny.call("POST", os.environ["THEN"], key=f"later-{job}", order=job)
        tiny.redis("SET", f"receipt:{job}", "archived")
        tiny.redis("ZREM", "paid", job)
    time.sleep(600)
"""
IMPATIENT = """
import signal, time, shop
db = shop.connect()
while True:
    signal.alarm(20)
    db.execute("select pg_sleep(0.001), pg_sleep(0.002), pg_sleep(0.003)")
    signal.alarm(0)
    for (payload,) in db.execute(shop.CLAIM, [1]).fetchall():
        shop.handle(db, shop.json.loads(payload)["order"])
    time.sleep(600)
"""


def second_call(report):
    calls = [row for row in report.trials[-1].rows if row.service == "provider"]
    return calls[1].at


@virtual
def test_an_hour_of_recovery_takes_an_hour_of_virtual_time(tmp_path):
    path = write(tmp_path, "no-key", env={"LEASE": "3600", "POLL": "1"})
    report = sweep(path, "kill", points=(CHARGE,))
    assert second_call(report) == pytest.approx(3600, abs=3)
    assert report.trials[-1].virtual_s >= 24 * 3600


@virtual
@pytest.mark.parametrize(("lease", "duplicates"), [("811", True), ("590", False), ("61", False)])
@pytest.mark.slow
def test_a_guard_key_protects_only_while_it_lives(tmp_path, lease, duplicates):
    report = sweep(
        write(tmp_path, "guard no-key", env={"LEASE": lease, "POLL": "1"}), "kill", points=(CHARGE,)
    )
    assert ("duplicate-effect" in found(report)) == duplicates


@virtual
def test_a_reply_that_takes_several_short_pauses_beats_the_workers_time_out(tmp_path):
    commands = {"enqueue": [*SHOP, "{job}"], "setup": [*SHOP, "setup"], "services": ["postgres"]}
    worker, env = [sys.executable, "-c", IMPATIENT], {"PYTHONPATH": str(APPS)}
    with recorded(write(tmp_path, worker=worker, env=env, **commands), early=True) as session:
        baseline = session.recorded.criteria["default"].baseline
    assert not baseline.idle_profile.exiting | baseline.idle_profile.exits_on_a_jump
    workers = {each.process for each in baseline.clean.each(Lifecycle) if each.role == "worker"}
    assert workers == {"worker 1"}


@virtual
@pytest.mark.slow
@pytest.mark.parametrize(
    ("when", "stops"), [("15:07 17:31", 2), ("15:?? 17:??", 1440), ("15:??", 1440)]
)
def test_a_task_hours_after_the_polls_is_seen_whichever_minute_it_picks(tmp_path, when, stops):
    worker, env = [sys.executable, "-c", AFTERNOON], {"PYTHONPATH": str(APPS), "WHEN": when}
    path = write(tmp_path, worker=worker, enqueue=[*worker, "{job}"], env=env)
    with recorded(path, early=True, faults=("kill",), points=(CHARGE,)) as session:
        (swept := Sweep(session)).run_share()
        assert found(swept.report()) == {"duplicate-effect": [f"kill after {CHARGE}"]}
        assert len(session.recorded.criteria["default"].baseline.idle_profile.minutes) == stops


@virtual
@pytest.mark.slow
def test_kafka_keeps_its_records_however_many_days_earlier_trials_took(tmp_path):
    design = Design(store="kafka", key="job", guard="before", faults=("freeze",))
    path = write_target(design, tmp_path)
    with recorded(path, early=True) as session:
        criteria = session.recorded.criteria["default"]
        plan = TrialRunner(session).plan("default", [Fault("freeze", "before", CHARGE)])
        runs = [session.lanes.run(criteria.baseline, plan) for _ in range(4)]
    assert all(run.history.events[-1].at > OVERTIME for run in runs)
    assert not [op for run in runs for op in run.history.each(Operation) if op.reply == "error"]


@virtual
@pytest.mark.parametrize("turns", ["1", "6"])
def test_a_daily_recovery_that_ran_just_before_the_fault_gets_its_next_turn(tmp_path, turns):
    worker, env = [sys.executable, "-c", MORNING], {"PYTHONPATH": str(APPS), "TURNS": turns}
    path = write(tmp_path, worker=worker, enqueue=[*worker, "{job}"], env=env)
    report = sweep(path, "kill", points=(CHARGE,))
    assert found(report) == {"duplicate-effect": [f"kill after {CHARGE}"]}
    assert second_call(report) > 24 * 3600


@virtual
def test_a_job_that_looks_over_is_watched_until_the_daily_task_has_come(tmp_path):
    worker, env = [sys.executable, "-c", REMINDED], {"PYTHONPATH": str(APPS)}
    path = write(tmp_path, worker=worker, enqueue=[*worker, "{job}"], env=env)
    report = sweep(path, "kill", points=(CHARGE,))
    assert found(report)["duplicate-effect"] == [f"kill after {CHARGE}"]
    assert second_call(report) > 24 * 3600


def a_day_later(tmp_path, then):
    worker, env = [sys.executable, "-c", A_DAY_LATER], {"PYTHONPATH": str(APPS), "THEN": then}
    path = write(tmp_path, worker=worker, enqueue=[*worker, "{job}"], env=env)
    return sweep(path, "kill", points=(CHARGE,))


@virtual
def test_what_comes_a_day_after_the_job_is_not_blamed_on_the_fault(tmp_path):
    report = a_day_later(tmp_path, "/reminders")
    assert report.cases[0].effects == {"POST /charges": 1, "POST /reminders": 1}
    assert [trial.verdict for trial in report.trials] == ["pass", "pass"]


@virtual
def test_an_effect_that_comes_again_as_the_day_ends_is_inconclusive(tmp_path):
    with pytest.raises(CannotRun, match="POST /charges took effect again as the horizon ended"):
        a_day_later(tmp_path, "/charges")


@virtual
@pytest.mark.slow
def test_a_healthy_job_that_sleeps_for_minutes_keeps_its_lease(tmp_path):
    path = write(tmp_path, "sleeps no-key", env={"LEASE": "40"}, workers=2)
    report = sweep(path, "http-429", "race", points=(CHARGE,))
    assert report.cases[0].effects == {"POST /charges": 1}
    assert found(report) == {}


@virtual
@pytest.mark.parametrize("recovery", [{"EVERY": "700"}, {"AT": "10:41"}])
@pytest.mark.parametrize(("traits", "fault"), [("no-expiry", "kill"), ("shelves", "disconnect")])
@pytest.mark.slow
def test_recovery_by_a_count_or_by_the_time_of_day_is_seen(tmp_path, recovery, traits, fault):
    """A shelved job looks complete: it has made its effect, and its last write."""
    path = write(tmp_path, f"no-key {traits}", env=recovery | {"POLL": "5"})
    report = sweep(path, fault, points=(CHARGE,))
    assert found(report) == {"duplicate-effect": [f"{fault} after {CHARGE}"]}


@virtual
@pytest.mark.slow
def test_recovery_by_a_count_is_waited_for_on_each_queue(tmp_path):
    path = write(tmp_path, "no-key no-expiry many-queues", env={"POLL": "5"})
    report = sweep(path, "kill", points=(CHARGE,))
    assert found(report) == {"duplicate-effect": [f"kill after {CHARGE}"]}


@virtual
@pytest.mark.slow
def test_a_second_fault_that_lands_after_the_horizon_gets_a_horizon_of_its_own(tmp_path):
    path = write(tmp_path, "no-expiry many-queues notes-retries", env={"POLL": "5"})
    trials = sweep(path, "recovery", points=(CHARGE,)).trials
    assert {(len(trial.faults), trial.verdict) for trial in trials} == {(1, "pass"), (2, "pass")}


@virtual
@pytest.mark.slow
def test_a_queue_whose_turn_never_comes_is_no_reason_to_call_its_job_lost(tmp_path):
    path = write(tmp_path, "no-expiry many-queues skips-a-queue", env={"POLL": "5"})
    trials = sweep(path, "kill", points=(CHARGE,)).trials
    assert {trial.verdict for trial in trials} == {"inconclusive"}
    assert all("Raise `polls`" in trial.reason for trial in trials)


@virtual
@pytest.mark.slow
def test_a_job_is_lost_if_a_frequent_turn_of_its_queue_has_ceased(tmp_path):
    path = write(tmp_path, "no-expiry many-queues skips-a-queue", env={"POLL": "5", "TURN": "100"})
    report = sweep(path, "kill", points=(CHARGE,))
    assert found(report)["lost-effect"] == [f"kill before {CHARGE}"]


@virtual
def test_a_repeat_from_memory_by_a_count_is_seen_and_so_is_a_recovery(tmp_path):
    path = write(tmp_path, "remembers no-key", env=SELDOM)
    report = sweep(path, "http-500")
    assert found(report)["duplicate-effect"] == [f"http-500 after {CHARGE}"]
    assert "lost-effect" not in found(report)


@virtual
def test_a_heartbeat_with_an_empty_reply_keeps_the_job_from_a_second_worker(tmp_path):
    design = Design(guard="after", on_error="retry", crew="two", heartbeat="worker")
    for trial in sweep(write_target(design, tmp_path), "timeout", points=("redis HDEL*",)).trials:
        operations = read_history(Path(trial.saved, "history.jsonl")).each(Operation)
        workers = {op.process for op in operations if 0 in op.jobs and op.role == "worker"}
        assert (trial.verdict, len(workers)) == ("pass", 1)


SHOWS_ITS_WORK = """
import math, sys, time, tiny
if sys.argv[1:]:
    sys.exit(not tiny.redis("RPUSH", "jobs", sys.argv[1]))
tidy_at = math.inf
while True:
    tiny.redis("SET", "doing", "nothing")
    if job := tiny.redis("LPOP", "jobs"):
        try:
            tiny.call("POST", "/charges", job, order=job)
        except OSError:
            tiny.redis("SET", "doing", job)
            tidy_at = time.time() + 3600
            tiny.call("POST", "/charges", job, order=job)
        tiny.redis("SET", f"order:{job}", "paid")
    if time.time() > tidy_at:
        tidy_at = math.inf
        tiny.redis("DEL", "scratch")
    time.sleep(5)
"""


@virtual
def test_heartbeats_are_not_kept_on_time_once_they_have_cleared_a_finished_job(tmp_path):
    (tmp_path / "shows.py").write_text(SHOWS_ITS_WORK)
    command = [sys.executable, "-S", "shows.py"]
    keys = {"worker": command, "enqueue": [*command, "{job}"], "env": {"PYTHONPATH": str(APPS)}}
    report = sweep(write(tmp_path, **keys), "http-500")
    assert found(report) == {}
    for trial in report.trials:
        idle = read_history(Path(trial.saved, "history.jsonl")).each(Idle)
        assert sum(stretch.count for stretch in idle) < 3600 / 5


FLAGGED = """
import itertools, sys, time, tiny
if sys.argv[1:]:
    sys.exit(not tiny.redis("RPUSH", "jobs", sys.argv[1]))
every, pause = (10**9, 60) if "remembers" in tiny.TRAITS else (3000, 1)
for polls in itertools.count(1):
    if tiny.unsure and polls % 500 == 0:
        tiny.call("POST", "/charges", order=tiny.unsure.pop())
    for key in tiny.redis("KEYS", "order:*") if polls % every == 0 else ():
        if tiny.redis("HDEL", key, "answer"):
            tiny.call("POST", "/charges", order=key.partition(":")[2])
    if job := tiny.redis("LPOP", "jobs"):
        try:
            tiny.call("POST", "/charges", order=job)
        except OSError:
            tiny.unsure += [job] * ("remembers" in tiny.TRAITS)
            tiny.redis("HSET", f"order:{job}", "answer", "unsure")
        tiny.redis("HSET", f"order:{job}", "status", "paid")
    time.sleep(pause)
"""


@virtual
@pytest.mark.parametrize("traits", ["remembers", pytest.param("", marks=pytest.mark.slow)])
def test_a_repeat_by_a_count_is_seen_where_only_a_flag_tells_of_it(tmp_path, traits):
    (tmp_path / "flagged.py").write_text(FLAGGED)
    command = [sys.executable, "-S", "flagged.py"]
    keys = {"worker": command, "enqueue": [*command, "{job}"], "env": {"PYTHONPATH": str(APPS)}}
    report = sweep(write(tmp_path, f"no-key {traits}", **keys), "http-500")
    assert found(report) == {"duplicate-effect": [f"http-500 after {CHARGE}"]}


@virtual
@pytest.mark.slow
def test_a_worker_that_hangs_and_renews_its_lease_keeps_the_job_from_another(tmp_path):
    path = write(tmp_path, "hangs-renewing", env=SELDOM | {"LEASE": "180"}, workers=2)
    assert found(sweep(path, "http-429")) == {"lost-effect": [f"http-429 before {CHARGE}"]}


@virtual
@pytest.mark.parametrize("marks", [False, True])
def test_the_next_day_of_a_daily_job_is_a_repeat_only_if_a_clean_run_has_none(tmp_path, marks):
    mark = 'order=job); tiny.redis("SREM", "subscribers", job)' if marks else "order=job)"
    (tmp_path / "daily.py").write_text(DAILY.replace("order=job)", mark, 1))
    command = [sys.executable, "-S", "daily.py"]
    keys = {"worker": command, "enqueue": [*command, "{job}"], "env": {"PYTHONPATH": str(APPS)}}
    report = sweep(write(tmp_path, **keys), "kill", points=(CHARGE,))
    assert (report.problems, report.cases[0].effects) == ((), {"POST /charges": 1})
    duplicate = {"duplicate-effect": [f"kill after {CHARGE}"]}
    assert found(report) == (duplicate if marks else {"lost-effect": [f"kill before {CHARGE}"]})


DELAYED = """
import sys, time, tiny
if sys.argv[1:]:
    delay = 0 if tiny.redis("ZCARD", "due") else 600
    sys.exit(not tiny.redis("ZADD", "due", time.time() + delay, sys.argv[1]))
while True:
    time.sleep(60 - time.time() % 60)
    if time.strftime("%H:%M", time.gmtime()) == "03:00":
        tiny.redis("DBSIZE")
    for job in tiny.redis("ZRANGEBYSCORE", "due", 0, time.time()):
        tiny.redis("ZADD", "due", time.time() + 86350, job)
        tiny.call("POST", "/charges", order=job)
"""


@virtual
@pytest.mark.slow
def test_a_delayed_job_that_repeats_a_day_later_is_no_daily_job(tmp_path):
    """Its worker has a task for the night too, which has nothing to do with it."""
    (tmp_path / "daily.py").write_text(DELAYED)
    command = [sys.executable, "-S", "daily.py"]
    keys = {"worker": command, "enqueue": [*command, "{job}"], "env": {"PYTHONPATH": str(APPS)}}
    (problem,) = sweep(write(tmp_path, **keys), "kill", points=(CHARGE,)).problems
    assert problem.verdict == "fail"
    assert problem.message.startswith("duplicate-effect: with no fault at all, POST /charges")


TICKING = DAILY.replace(
    "while True:\n    time.sleep(60 - time.time() % 60)",
    "due = time.time()\nwhile True:\n"
    "    due += 60\n    SKIP\n    time.sleep(max(due - time.time(), 0))",
)


@virtual
@pytest.mark.slow
@pytest.mark.parametrize("skip", ["pass", "due += max(time.time() - due + 60, 0) // 60 * 60"])
def test_a_frozen_scheduler_must_not_replay_the_minutes_that_it_missed(tmp_path, skip):
    (tmp_path / "daily.py").write_text(TICKING.replace("SKIP", skip))
    command = [sys.executable, "-S", "daily.py"]
    keys = {"worker": command, "enqueue": [*command, "{job}"], "env": {"PYTHONPATH": str(APPS)}}
    report = sweep(write(tmp_path, **keys), "freeze", points=("*scheduled minute*",))
    assert [trial.verdict for trial in report.trials] == ["fail" if skip == "pass" else "pass"]


@virtual
def test_a_long_step_drops_no_connection_that_is_in_use(tmp_path):
    settings = "[service.redis.settings]\ntimeout = 600"
    report = sweep(write(tmp_path, "hangs", settings, SELDOM), "http-429")
    assert found(report) == {}
    assert "fewer-polls" in report.trials[0].shortcuts


@virtual
def test_no_leap_drops_a_connection_that_may_be_silent_for_hours(tmp_path):
    settings = "[service.redis.settings]\ntimeout = 28800"
    path = write(tmp_path, "crashes no-expiry", settings, {"POLL": "300"})
    after = sweep(path, "kill", points=(CHARGE,)).trials[-1]
    history = read_history(Path(after.saved, "history.jsonl"))
    assert history.duration > OVERTIME
    assert [e.process for e in history.each(Lifecycle) if e.change == "exited"] == ["enqueue"]


@virtual
def test_a_worker_that_says_goodbye_after_each_poll_keeps_its_long_steps(tmp_path):
    polite = """import tiny
claim = tiny.claim
def once():
    found = claim()
    tiny.redis("QUIT")
    tiny.redis.link.read()
    tiny.redis.link = None
    return found
tiny.claim = once
tiny.work()"""
    keys = {"worker": [sys.executable, "-S", "-c", polite], "env": {"PYTHONPATH": str(APPS)}}
    with recorded(write(tmp_path, **keys), early=True) as session:
        profile = session.recorded.criteria["default"].baseline.idle_profile
    assert profile.longest_step > 86_400


@virtual
def test_what_a_done_job_costs_does_not_follow_the_length_of_the_day(tmp_path):
    polls = []
    sweep(
        write(tmp_path, env={"POLL": "1"}),
        "http-429",
        checks=[lambda history: polls.append(history.polls)],
    )
    assert 0 < polls[0] < 50


@virtual
def test_the_exact_clock_takes_no_shortcut_and_finds_the_same(tmp_path):
    path = write(tmp_path, "no-key", env={"POLL": "1"}, horizon="5m")
    fast = sweep(path, "kill", points=(CHARGE,))
    exact = sweep(path, "kill", points=(CHARGE,), clock="exact", exhaustive=True)
    assert found(exact) == found(fast) != {}
    assert second_call(exact) == pytest.approx(120.5, abs=0.6)
    assert all("late-timers" in trial.shortcuts for trial in fast.trials)
    assert [trial.shortcuts for trial in exact.trials] == [(), ()]
    assert (exact.clock, "--clock exact" in exact.trials[0].replay) == ("exact", True)


@virtual
@pytest.mark.slow
def test_a_retry_that_computes_is_waited_for_or_the_trial_cannot_pass(tmp_path):
    patient = sweep(write(tmp_path, "computes no-key"), "http-500")
    assert list(found(patient)) == ["duplicate-effect"]
    hasty = sweep(write(tmp_path, "computes", '[limit]\ncomputing = "300ms"'), "http-429")
    assert hasty.trials[0].verdict == "inconclusive"
    assert "raise `computing`" in hasty.trials[0].reason


@virtual
def test_housekeeping_that_starts_after_a_fault_soon_counts_as_idle(tmp_path):
    histories, path = [], write(tmp_path, "tidies")
    report = sweep(path, "http-429", checks=[lambda history: histories.append(history) or []])
    assert found(report) == {}
    tidied = [op for op in histories[0].each(Operation) if op.name == "redis DEL scratch"]
    assert len(tidied) == TRIAL_REPEATS.anonymous


@pytest.mark.slow
def test_the_real_clock_finds_the_same_duplicate(tmp_path):
    path = write(tmp_path, "no-key", env={"LEASE": "1"}, horizon="10s")
    report = sweep(path, "kill", points=(CHARGE,), clock="real", lanes=2)
    assert report.clock == "real"
    assert found(report) == {"duplicate-effect": [f"kill after {CHARGE}"]}


@pytest.mark.slow
def test_on_the_real_clock_a_waiting_job_is_inconclusive_without_a_horizon(tmp_path, monkeypatch):
    monkeypatch.setattr("crashsweep.sweep.mode.HORIZONS", {"real": 2.0, "virtual": 86400.0})
    path = write(tmp_path, "no-key")
    report = sweep(path, "kill", points=(CHARGE,), clock="real", lanes=2)
    assert [trial.verdict for trial in report.trials] == ["inconclusive"] * 2
    assert "Set `horizon`" in report.trials[0].reason


@virtual
@pytest.mark.slow
def test_a_worker_that_keeps_real_time_gets_the_real_clock_or_a_refusal(tmp_path):
    path = write(tmp_path, worker=[shutil.which("env"), "-u", "LD_PRELOAD", *TINY], horizon="2s")
    with pytest.raises(CannotRun, match="does not see virtual time"):
        sweep(path, "kill", clock="virtual")
    with recorded(path) as session:
        assert session.recorded.config.clock == "real"
        assert "does not see virtual time" in session.report().notes[0]


@virtual
def test_a_timeout_that_counts_ticks_fires_on_time(tmp_path):
    path = write(
        tmp_path,
        "counts-ticks",
        '[fault.timeout]\nduration = "forever"',
        {"LEASE": "900", "POLL": "1"},
    )
    report = sweep(path, "timeout", points=(CHARGE,))
    [after] = [trial for trial in report.trials if trial.id == f"timeout after {CHARGE}"]
    retried = [row.at for row in after.rows if "replay of effect 1" in row.outcome]
    assert retried == [pytest.approx(302, abs=3)]
