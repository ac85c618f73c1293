"""What only a store with transactions, locks and tables can show."""

from dataclasses import replace

import pytest

from crashsweep import read_history
from crashsweep.sweep.run import Sweep
from tests.targets import CHARGE, found, recorded, write_shop

LOCK = "postgres SELECT orders"


def swept(session, *faults, **options):
    one = Sweep(session.narrowed(replace(session.options, faults=faults, **options)))
    one.run(one.share())
    return one.report()


@pytest.mark.slow
def test_a_silent_connection_keeps_its_lock_and_shared_results_equal_run_ones(tmp_path):
    path = write_shop(tmp_path, "skips-locked", '[fault.timeout]\nduration = "5m"')
    path.write_text(f"workers = 2\n{path.read_text()}")
    with recorded(path, points=(LOCK,)) as session:
        short = swept(session, "timeout", "disconnect")
        whole = swept(session, "timeout", "disconnect", exhaustive=True)
    assert [trial.id for trial in short.trials if trial.same_as] == [f"disconnect after {LOCK}"]
    assert found(short) == found(whole) == {"lost-effect": [f"timeout after {LOCK}"]}


@pytest.mark.slow
def test_a_store_that_turns_read_only_refuses_the_write_of_an_open_transaction(tmp_path):
    points = ("postgres UPDATE orders", "postgres COMMIT (UPDATE orders)")
    with recorded(write_shop(tmp_path, "no-key"), points=points) as session:
        report = swept(session, "read-only")
    assert found(report) == {"duplicate-effect": [f"read-only before {name}" for name in points]}
    assert any("read-only transaction" in row.outcome for row in report.trials[0].rows)


@pytest.mark.slow
def test_a_job_is_over_though_its_retry_skips_a_read_that_the_process_has_cached(tmp_path):
    with recorded(write_shop(tmp_path, "reads-once"), points=(CHARGE,)) as session:
        report = swept(session, "http-500")
    assert found(report) == {}
    assert not any(read_history(f"{t.saved}/history.jsonl").unsettled for t in report.trials)


@pytest.mark.slow
def test_a_packed_id_is_found_and_neither_a_tenant_nor_an_owner_raises_an_alarm(tmp_path):
    with recorded(write_shop(tmp_path, "packs"), points=(CHARGE, "*COMMIT (INSERT*")) as session:
        report = swept(session, "kill", strict=True)
        baseline = session.recorded.criteria["default"].baseline
    assert found(report) == {}
    assert report.trials[0].endings == ("not-enqueued",)
    assert baseline.clean.observed("enqueued").places == [["postgres jobs", "postgres orders"]]
    assert "compared with the clean run, for a warning: postgres orders" in report.cases[0].notes
