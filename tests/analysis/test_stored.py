"""What the stores hold, with no query."""

from dataclasses import replace

from crashsweep.analysis.baseline import digests
from crashsweep.analysis.checks.judge import judge
from tests.analysis.histories import JOB, criteria_of, history, place, told, with_contents

NOW = 1_800_000_000


def leaving(*rows, job=JOB):
    return with_contents(history("pay", jobs=(job,)), "final", {"postgres orders": place(*rows)})


def order(job=JOB, **more):
    return {"id": job, "total": "5", "at": "2027-01-05T09:00:07", "salt": "a", "tries": "1", **more}


SHOP = criteria_of(leaving(order()), leaving(order("111222333", salt="b"), job="111222333"))


def test_a_difference_names_the_table_the_column_both_values_and_the_query():
    [finding] = judge(leaving(order(total="10")), SHOP).findings
    assert finding.message == "postgres orders has total = 10, but a clean run leaves 5"
    assert finding.fix.endswith("""orders = "select total from orders where id = '{job}'\"""")
    assert finding.warning


def test_a_second_row_is_a_difference():
    assert "has 2 rows, but a clean run leaves 1" in told(leaving(order(), order()), SHOP)


def test_ids_times_random_values_and_attempts_are_no_difference():
    other = order("999888777", at="2027-01-05T10:30:00", salt="c", tries="2")
    assert told(leaving(other, job="999888777"), SHOP) == "complete"


def test_a_job_that_is_handed_to_a_person_may_leave_anything():
    def stuck(total):
        run = history("pay", escalated=True)
        return with_contents(run, "final", {"postgres orders": place(order(total=total))})

    assert told(stuck("10"), criteria_of(stuck("5"), stuck("5"))) == "escalated"


def test_the_queues_own_table_is_left_alone():
    baseline = replace(SHOP.baseline, queue=frozenset({"postgres orders"}))
    assert told(leaving(order(total="10")), replace(SHOP, baseline=baseline)) == "complete"


def digest(**more):
    run = leaving(order(more.get("job", JOB), **more.get("row", {})), job=more.get("job", JOB))
    return digests.substance(run, run.contents("final"), SHOP.baseline)


def test_ids_times_and_attempts_are_not_of_the_substance_and_a_number_is():
    assert digest(job="999888777", row={"salt": "z", "at": "2027-01-06T00:00:00"}) == digest()
    assert digest(row={"tries": "2"}) in SHOP.baseline.ends
    assert digest(row={"total": "6"}) not in SHOP.baseline.ends
