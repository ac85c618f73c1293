"""What the stores hold, with no query."""

from dataclasses import replace

import pytest

from crashsweep.analysis.baseline import digests
from crashsweep.analysis.baseline.writers import differences, writers
from crashsweep.analysis.checks.judge import judge
from crashsweep.analysis.checks.stored import state_differs
from crashsweep.model.baseline import ROWS, Change, IdleProfile, Recording
from crashsweep.model.history import Operation
from tests.analysis.histories import JOB, at, criteria_of, history, place, told, with_contents

NOW, ORDERS = 1_800_000_000, "postgres orders"


def leaving(*rows, job=JOB, began=NOW, start=()):
    run = with_contents(history("pay", jobs=(job,)), "enqueued", {ORDERS: place(*start)})
    return at(with_contents(run, "final", {ORDERS: place(*rows)}), began)


def order(job=JOB, **more):
    return {"id": job, "total": "5", "at": str(NOW), "salt": "a", "attempts": "1", **more}


SECOND = leaving(order("111222333", salt="b", at=str(NOW + 2)), job="111222333", began=NOW + 2)
SHOP = criteria_of(leaving(order()), SECOND)


def written_by(by, step, *, queue=True):
    """One write changes `attempts`, and the job's last write `total`."""
    changes = (
        Change(ORDERS, "first", by, {"attempts": step}),
        Change(ORDERS, "last", "job", {"total": 5}),
    )
    tables = frozenset({ORDERS} if queue else ())
    run = Recording(SHOP.baseline.clean, (), frozenset(), 0, 0, queue=tables, changes=changes)
    return SHOP.with_baseline(written=writers(IdleProfile(), [run], ()))


def test_a_difference_fails_and_names_the_column_both_values_and_the_line_that_excuses_it():
    [finding] = judge(leaving(order(total="10")), SHOP).findings
    assert finding.message == "postgres orders has total = 10, but a clean run leaves 5"
    assert ('varies = ["orders.total"]' in finding.fix, finding.warning) == (True, False)
    assert (
        told(leaving(order(total="10")), SHOP.with_baseline(varies=("orders.total",))) == "complete"
    )


def test_a_second_row_is_a_difference():
    assert "has 2 rows, but a clean run leaves 1" in told(leaving(order(), order()), SHOP)


def test_ids_random_values_and_times_that_follow_the_clock_are_no_difference():
    other = order("999888777", at=str(NOW + 5000), salt="c")
    assert told(leaving(other, job="999888777", began=NOW + 5000), SHOP) == "complete"
    assert "has at = " in told(leaving(other, job="999888777"), SHOP)


def test_an_amount_that_each_job_begins_with_anew_must_move_as_far():
    def run(start, end):
        return leaving({"balance": str(end)}, start=[{"balance": str(start)}])

    against = criteria_of(run(100, 109), run(250, 259))
    assert told(run(70, 79), against) == "complete"
    assert "balance moved by 18, where a clean run has 9" in told(run(70, 88), against)


def test_rows_that_name_another_may_follow_its_number():
    def run(number):
        runs = place({"id": number}) | {"serial": ["id"]}
        steps = place(*({"run": number, "name": f"{name}-{number}"} for name in ("pay", "ship")))
        return with_contents(history("pay"), "final", {"postgres runs": runs, ORDERS: steps})

    against = criteria_of(run("1"), run("1"))
    assert told(run("2"), against) == "complete"
    assert (
        digests.substance(run("2"), run("2").contents("final"), against.baseline)
        in against.baseline.ends
    )


def test_a_job_that_is_handed_to_a_person_may_leave_anything():
    def stuck(total):
        run = history("pay", escalated=True)
        return with_contents(run, "final", {ORDERS: place(order(total=total))})

    assert told(stuck("10"), criteria_of(stuck("5"), stuck("5"))) == "escalated"


@pytest.mark.parametrize(
    ("by", "step", "queue", "excused"),
    [
        ("queue", 900, False, True),
        ("opening", 1, True, True),
        ("opening", 900, True, False),
        ("opening", 1, False, False),
        ("job", 1, False, False),
    ],
)
def test_a_column_is_the_queues_by_who_writes_it_and_not_by_its_name(by, step, queue, excused):
    against = written_by(by, step, queue=queue)
    assert (told(leaving(order(attempts="2")), against) == "complete") == excused
    assert "total = 10" in told(leaving(order(total="10")), against)


@pytest.mark.parametrize("first", [{}, {"made": "0"}], ids=["from no cell", "from zero"])
@pytest.mark.parametrize(
    ("made", "writes", "excused"),
    [
        ("2", "retry finish", True),
        ("2", "finish finish", False),
        ("2", "finish fail", False),
        ("2", "fail", False),
        ("0", "retry finish", False),
        ("0", "", False),
    ],
)
def test_a_count_in_the_queues_table_is_told_from_a_flag_by_its_writes(
    first, made, writes, excused
):
    def run(made, writes):
        done = leaving({"id": JOB, "made": made}, start=[{"id": JOB, **first}])
        where = 0, "worker 1", "worker", "redis"
        sent = (Operation(*where, w, "", "", w, "data", jobs=(0,)) for w in writes.split())
        return replace(done, events=(*sent, *done.events))

    clean = run("1", "finish")
    [(_, columns)] = differences(clean.contents("enqueued"), clean.contents("final"))
    change = Change(ORDERS, "finish", "job", columns)
    recording = Recording(clean, (), frozenset(), 0, 0, queue={ORDERS}, changes=(change,))
    against = criteria_of(clean, clean)
    against = against.with_baseline(written=writers(IdleProfile(), [recording], ()))
    said = [complaint.message for complaint in state_differs(run(made, writes), against)]
    assert said == ([] if excused else [f"{ORDERS} has made = {made}, but a clean run leaves 1"])


def test_ids_times_and_attempts_are_not_of_the_substance_and_a_number_is():
    def digest(job=JOB, **row):
        run = leaving(order(job, **row), job=job)
        return digests.substance(run, run.contents("final"), written_by("queue", 1).baseline)

    assert digest("999888777", salt="z", at=str(NOW + 99), attempts="2") == digest()
    assert digest(total="6") != digest()


def substance_of(changes, clean, *, flags=False):
    """Gives the digest of any rows of the queue's table, to which a clean run does that."""
    made = tuple(Change(ORDERS, by, by, columns) for by, columns in changes.items())
    done = leaving(*clean, start=[{}])
    run = Recording(done, (), frozenset(), 0, 0, queue={ORDERS}, changes=made)
    against = criteria_of(run.history, run.history)
    baseline = against.with_baseline(written=writers(IdleProfile(), [run], ())).baseline
    return lambda *rows: digests.substance(
        trial := leaving(*rows), trial.contents("final"), baseline, flags=flags
    )


def test_a_higher_count_is_not_of_the_substance_and_a_flag_that_is_not_set_is():
    digest = substance_of({"job": {"made": 1}}, [{"made": "1"}])
    assert digest({"made": "3"}) == digest({"made": "1"}) != digest({"made": "0"})


@pytest.mark.parametrize(
    ("rows", "flags", "alike"),
    [({ROWS: 1}, False, True), ({ROWS: 1}, True, False), ({}, False, False)],
)
def test_another_entry_in_the_queues_log_is_only_a_flag(rows, flags, alike):
    usual = [{"event": "active"}, {"event": "completed"}]
    digest = substance_of(
        dict.fromkeys(("queue", "job"), {"event": None} | rows), usual, flags=flags
    )
    assert (digest(*usual, {"event": "stalled"}) == digest(*usual)) == alike
