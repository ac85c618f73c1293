"""What an effect says, against the clean runs'."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from crashsweep.analysis.baseline.likeness import Translation
from crashsweep.analysis.baseline.times import Times, span_of
from crashsweep.analysis.checks.accepts import CasePoints, with_accepts
from crashsweep.analysis.checks.causes import with_its_risk
from crashsweep.analysis.checks.judge import judge
from crashsweep.model.exchange import Call
from crashsweep.model.result import AcceptUse, Landing, Report
from crashsweep.model.target import Accept, Route
from tests.analysis.histories import at, criteria_of, history, place, told, widened, with_contents

DAY = 86_400
# At 09:00 UTC.
NOW = 20_834 * DAY + 9 * 3600


def test_a_steady_field_must_not_differ_and_an_unsteady_one_may():
    against = criteria_of(history("pay:amount=5000:nonce=a"), history("pay:amount=5000:nonce=b"))
    assert told(history("pay:amount=5000:nonce=c"), against) == "complete"
    assert "amount = 0, where a clean run sends 5000" in told(history("pay:amount=0"), against)
    assert "with no amount" in told(history("pay:nonce=c"), against)


def test_a_long_value_is_shown_where_it_differs():
    clean, trial = (history(f"pay:note={'x' * 200}-{word}-{'y' * 200}") for word in ("tea", "jam"))
    [finding] = judge(trial, criteria_of(clean, clean)).findings
    sent, wanted = finding.message.split("where")
    assert ("x-jam-y" in sent, "x-tea-y" in wanted, len(finding.message) < 250) == (True,) * 3


def test_a_route_may_name_the_fields_that_vary():
    clean, trial = history("pay:meta.queue=fast:amount=5"), history("pay:meta.queue=slow:amount=5")
    assert 'varies = ["meta.queue"]' in judge(trial, criteria_of(clean, clean)).findings[0].fix
    route = Route("POST", "/pay", varies=("meta",))
    assert told(trial, criteria_of(clean, clean, route)) == "complete"


@pytest.mark.parametrize(("first", "later"), [("n=1", "n=2"), ("a=b", "a=b:retries=1")])
def test_a_field_counts_attempts_only_if_a_second_attempt_shows_it(first, later):
    clean, retried = history(f"pay:{first}"), history(f"pay:{later}")
    assert "wrong-effect" in told(retried, criteria_of(clean, clean))
    assert told(retried, widened(criteria_of(clean, clean), retried=retried)) == "complete"


def test_an_amount_that_a_second_attempt_doubles_is_no_count():
    clean, retried = history("pay:amount=50"), history("pay:amount=100")
    assert "wrong-effect" in told(retried, widened(criteria_of(clean, clean), retried=retried))


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%s"])
def test_a_date_must_keep_its_offset_from_the_clock(form):
    def run(began, days=30):
        due = datetime.fromtimestamp(began + days * DAY, UTC)
        text = f"{due.timestamp():.0f}" if form == "%s" else f"{due:{form}}"
        return at(history(f"pay:due={text}"), began)

    against = criteria_of(run(NOW), run(NOW + 2))
    against = widened(against, repeats=[run(NOW + 50_000), run(NOW + 2 * DAY + 9000)])
    assert told(run(NOW + DAY), against) == "complete"
    assert "wrong-effect" in told(run(NOW, days=31), against)


def test_a_number_that_only_looks_like_a_time_must_not_differ():
    first, second, trial = (
        at(history(f"text:phone={NOW + off}"), NOW + began)
        for off, began in ((0, 0), (0, 2), (1, 0))
    )
    assert "wrong-effect" in told(trial, criteria_of(first, second))


def test_a_time_tells_items_apart_only_if_it_is_the_jobs_and_not_the_clocks():
    def batch(field, *values):
        return history(" ".join(f"book:{field}={value}" for value in values))

    stay = batch("night", "2027-03-01", "2027-03-02")
    again = batch("night", "2027-03-01", "2027-03-01")
    assert "twice for one item" in told(again, criteria_of(stay, stay))
    runs = [at(batch("at", f"{t}.1", f"{t}.2"), t) for t in (NOW, NOW + 2, NOW + 90)]
    assert told(runs[2], criteria_of(*runs[:2])) == "complete"


def test_a_field_must_equal_the_cell_that_it_equalled():
    def run(sent, stored):
        rows = {"postgres vouchers": place({"code": stored})}
        return with_contents(history(f"send:text=use-{sent}"), "final", rows)

    against = criteria_of(run("a1b2c3", "a1b2c3"), run("d4e5f6", "d4e5f6"))
    assert told(run("g7h8i9", "g7h8i9"), against) == "complete"
    assert "use-j1k2l3, where a clean run sends use-g7h8i9" in told(
        run("j1k2l3", "g7h8i9"), against
    )


def test_a_field_may_follow_its_rows_number_and_no_other():
    def run(sent, stored):
        rows = {"postgres invoices": place({"number": stored}) | {"serial": ["number"]}}
        return with_contents(history(f"send:invoice=INV-0{sent}"), "final", rows)

    against = criteria_of(run("1", "1"), run("1", "1"))
    assert told(run("2", "2"), against) == "complete"
    assert "wrong-effect" in told(run("2", "1"), against)
    # A trial that was cut short has no look at the stores.
    unread = run("2", "1")
    assert told(replace(unread, events=unread.events[:-1]), against) == ""

    def probed(trial):
        return replace(
            trial, events=(*trial.events[:-1], replace(trial.events[-1], moment="probed"))
        )

    assert "wrong-effect" in told(probed(run("2", "1")), against)
    assert told(probed(run("2", "2")), against) == ""


@pytest.mark.parametrize(
    ("moving", "rows", "wrong"), [("", "12", True), ("1", "12", False), ("", "2", False)]
)
def test_a_number_that_the_next_job_sends_too_is_not_another_rows(moving, rows, wrong):
    def run(numbers):
        stored = place(*({"id": number} for number in numbers)) | {"serial": ["id"]}
        return with_contents(history(""), "final", {"postgres orders": stored})

    assert Translation(run("1"), run(rows)).misnumbered("1 item", "2 item", moving) == wrong


@pytest.mark.parametrize(
    ("keys", "warned"),
    [
        ({"idempotency": "none"}, True),
        ({}, False),
        ({"idempotency": "none", "delivery": "at-least-once"}, False),
    ],
)
def test_advice_to_send_again_says_when_that_may_repeat_the_effect(keys, warned):
    fix = with_its_risk("retry it", "a failure is not retried", Route("POST", "/hook", **keys))
    assert ("may then come twice" in fix) == warned


def test_a_stored_duration_may_run_to_days_and_must_still_be_there():
    clean, later = history("send"), at(history("send"), 50_000)
    times = Times.learn(
        ([{"took": "00:00:00.1"}], span_of(clean)),
        [([{"took": "00:00:00.2"}], span_of(later), Translation(clean, later))],
    )
    fits = times.fits(Translation(clean, later), span_of(later))
    assert fits("took", "00:00:00.1", "1 day 00:00:00.3")
    assert not fits("took", "00:00:00.1", "null")


def test_routes_keep_their_order_unless_a_run_or_the_target_says_that_it_is_free():
    clean, trial = (
        history("upload:n=1 upload:n=2 publish"),
        history("upload:n=1 publish upload:n=2"),
    )
    against = criteria_of(clean, clean)
    assert "POST /publish took effect before the last POST /upload" in told(trial, against)
    assert told(trial, widened(against, raced=(trial,))) == "complete"
    free = Route("POST", "/publish", any_order=True)
    assert told(trial, criteria_of(clean, clean, free)) == "complete"


def test_a_refusal_excuses_only_the_right_request_or_one_that_was_to_be_refused():
    against = criteria_of(*[history("pay:amount=5", "paid")] * 2)
    assert told(history("pay:amount=5!", "failed"), against) == "refused"
    broken = history("pay:amount=0!", "failed")
    assert "refused with 422 for amount = 0" in told(broken, against)
    ordered = (replace(e, ordered=True) if isinstance(e, Call) else e for e in broken.events)
    assert told(replace(broken, events=tuple(ordered)), against) == "refused"


def test_a_repeat_counts_in_a_run_that_never_reached_its_end():
    clean, twice = history("pay"), history("pay pay")
    cut_short = replace(twice, events=twice.events[:-1], unfired=("kill",))
    assert told(cut_short, criteria_of(clean, clean)).startswith("duplicate-effect")


def test_an_entry_accepts_only_the_route_that_it_names():
    clean, landing = history("pay tell"), Landing("kill", "after", "worker", "a point", "")

    def accepted(calls, *about):
        entry = Accept("duplicate-effect", ("kill",), ("*",), "known", about=about)
        found = judge(history(calls), criteria_of(clean, clean)).findings
        marked = with_accepts(found, [entry], CasePoints("default", ()), [landing])
        return [finding.routes[0] for finding in marked if finding.accepted]

    assert (
        accepted("pay tell tell") == accepted("pay tell pay tell", "POST /tell") == ["POST /tell"]
    )
    assert accepted("pay tell pay tell") == accepted("pay pay tell", "POST /tell") == []
    use = AcceptUse("a target", "an entry", 9, 1, 1, ("POST /pay", "POST /tell"))
    assert Report("virtual", "local", "builtin", accepts=(use,)).verdict == "fail"


def mailing(sent, stored):
    rows = place(*({"address": name} for name in stored.split()))
    calls = " ".join(f"send:to={name}" for name in sent.split())
    return with_contents(history(calls), "enqueued", {"postgres recipients": rows})


def test_the_items_of_a_batch_are_told_apart_when_each_job_has_its_own():
    against = criteria_of(mailing("ann bo", "ann bo"), mailing("cy di", "cy di"))
    assert told(mailing("fay ed", "ed fay"), against) == "complete"
    assert "twice for one item" in told(mailing("ed ed", "ed fay"), against)
    assert "to = gus, where a clean run sends fay" in told(mailing("ed gus", "ed fay"), against)


def test_the_entries_of_a_list_in_one_request_count():
    clean = history("send:to.0=ann:to.1=bo:to.2=cy")
    against = criteria_of(clean, clean)
    assert told(history("send:to.0=cy send:to.0=bo:to.1=ann"), against) == "complete"
    assert "twice for one item" in told(history("send:to.0=ann:to.1=bo:to.2=cy:to.3=bo"), against)
    assert "missed part of its batch" in told(history("send:to.0=ann:to.1=bo"), against)


def test_routes_that_do_one_thing_count_together():
    clean = history("pay")
    assert "unexpected-effect: POST /backup" in told(
        history("pay backup"), criteria_of(clean, clean)
    )
    against = criteria_of(clean, clean, Route("POST", "/backup", same_as="POST /pay"))
    assert told(history("backup"), against) == "complete"
    assert told(history("pay backup"), against) == "duplicate-effect: POST /pay took effect twice"


def test_a_get_that_is_repeated_on_an_assumption_is_noted():
    def with_reads(count):
        plain = history("pay")
        read = Call(9, 9, "GET /confirm", "/confirm", 200, "read", assumed=True)
        return replace(plain, events=(*plain.events, *[read] * count))

    against = criteria_of(with_reads(1), with_reads(1))
    assert judge(with_reads(1), against).notes == ()
    assert "GET /confirm was repeated" in judge(with_reads(2), against).notes[0]
