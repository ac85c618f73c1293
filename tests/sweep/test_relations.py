"""Workers that are easy to misjudge, each with its flaw and mended, on the default settings."""

import sys

import pytest

from tests.targets import APPS, CHARGE, first, found, sweep, write

PITFALLS = [sys.executable, str(APPS / "pitfalls.py")]
KEYED = '[route."POST /charges"]\nidempotency = "key"\n'
SHIPPED = '[route."POST /shipments"]\nidempotency = "key"\n'
USAGE = '[route."POST /usage"]\nidempotency = "key"\n'
BANK = '[provider.bank]\napp = "bank:answer"\n'
LEASES, DONE = "postgres UPDATE worker_leases", "postgres UPDATE jobs #2"
slow = pytest.mark.slow
pytestmark = pytest.mark.skipif("sys.platform != 'linux'", reason="the virtual clock")


def swept(folder, job, fault, point, tables=KEYED, varies=None, **env):
    (folder / "bank.py").write_text(
        "def answer(request):\n    return (201 if request.json()['amount'] else 400), {}\n"
    )
    commands = {"worker": PITFALLS, "enqueue": [*PITFALLS, "{job}"], "setup": [*PITFALLS, "setup"]}
    path = write(
        folder,
        "",
        tables,
        {"JOB": job, **env},
        declared=False,
        services=["postgres"],
        varies=varies,
        **commands,
    )
    return sweep(path, fault, points=(point,))


FLAWS = {
    "credits_a_balance": ("kill", LEASES, "state-differs", "balance moved by 1,800"),
    "extends_by_a_day": ("kill", LEASES, "state-differs", "has until = "),
    "pays_in_the_queues_row": ("kill", "*UPDATE jobs #3", "state-differs", "paid = 2"),
    "stores_a_voucher_twice": ("kill", "*vouchers", "state-differs", "as it is in a clean run"),
    "names_its_columns_anew": ("kill", LEASES, "state-differs", "balance moved by 2"),
    "texts_a_phone": ("http-429", CHARGE, "wrong-effect", "phone = 2125550150"),
    "names_a_day": ("http-429", CHARGE, "wrong-effect", "note = Pay by"),
    "sends_a_voucher": ("http-429", CHARGE, "wrong-effect", "code = "),
    "numbers_an_invoice": ("disconnect", "*INSERT invoices", "wrong-effect", "invoice = INV-"),
    "sends_it_with_the_next": ("disconnect", CHARGE, "duplicate-effect", "twice"),
    "reports_usage": ("kill", DONE, "duplicate-effect", "POST /usage", USAGE),
    "forgets_the_amount": ("http-429", CHARGE, "lost-effect", "refused with 400", BANK),
    "ships_unpaid": ("http-429", CHARGE, "effect-order", "before POST /charges", SHIPPED),
}


@slow
@pytest.mark.parametrize("job", FLAWS)
def test_a_flaw_fails_with_no_query_and_its_mended_form_passes(tmp_path, job):
    fault, point, check, said, *more = FLAWS[job]
    tables = KEYED + "".join(more)
    report = swept(tmp_path, job, fault, point, tables)
    failures = {(f.check, said in f.message) for t in report.trials for f in t.findings}
    assert (report.verdict, (check, True) in failures) == ("fail", True), report
    mended = swept(tmp_path, job, fault, point, tables, FIXED="1")
    assert (mended.verdict, set(found(mended)) - {"worker-exit"}) == ("pass", set())


@slow
def test_a_row_for_each_attempt_fails_until_the_line_that_is_offered_excuses_it(tmp_path):
    report = swept(tmp_path, "logs_each_run", "http-429", CHARGE)
    assert first(report).message == "postgres runs has 2 rows, but a clean run leaves 1"
    assert (report.verdict, 'varies = ["runs"]' in first(report).fix) == ("fail", True)
    assert swept(tmp_path, "logs_each_run", "http-429", CHARGE, varies="runs").verdict == "pass"


@slow
def test_a_call_that_is_just_like_an_idle_workers_is_not_passed_over(tmp_path):
    report = swept(tmp_path, "reports_usage", "kill", DONE, KEYED + USAGE, UNITS="0")
    assert (report.verdict, report.trials) == ("inconclusive", ())
    assert "POST /usage cannot be told from one that an idle worker" in report.problems[0].message


@slow
@pytest.mark.parametrize(
    ("lease", "verdict", "endings"),
    [("48 h", "inconclusive", ()), ("99 years", "pass", ("unfinished",))],
)
def test_a_job_that_is_charged_and_still_claimed_is_not_complete(tmp_path, lease, verdict, endings):
    before, _ = swept(tmp_path, "charges", "kill", DONE, LEASE=lease).trials
    assert (before.verdict, "complete" in before.endings) == (verdict, False)
    assert before.endings == endings or "Set `horizon` to longer" in before.reason


@slow
def test_a_worker_that_leaves_when_idle_is_there_at_the_end_of_the_day(tmp_path):
    report = swept(tmp_path, "charges", "kill", CHARGE, LEASE="23 h 40 min", LEAVES="1")
    assert found(report) == {"duplicate-effect": [f"kill after {CHARGE}"]}


def test_a_key_must_keep_its_expiry(tmp_path):
    report = sweep(write(tmp_path, "limits-its-rate"), "kill", points=("*INCR rate",))
    assert found(report) == {"state-differs": ["kill after redis INCR rate"]}
    assert first(report).message == "redis rate never expires, but in a clean run it does"
