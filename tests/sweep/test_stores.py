"""Sweeps on MySQL, RabbitMQ and SQS, and the oracle on each further store."""

import json
import sys
from pathlib import Path

import pytest

from crashsweep.model.exchange import Call
from crashsweep.model.historyfile import read_history
from tests.oracle.compare import examine
from tests.oracle.design import Design
from tests.oracle.sweeps import write_target
from tests.servers import ROOT
from tests.targets import APPS, CHARGE, found, sweep, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the virtual clock")


def shop(folder, store, traits="", tables="", env=None, **keys):
    app = [sys.executable, str(APPS / f"{store}_shop.py")]
    return write(
        folder, traits, tables, env, worker=app, enqueue=[*app, "{job}"], services=[store], **keys
    )


@pytest.mark.parametrize(
    "design",
    [
        Design("mysql", guard="lock"),
        Design("rabbitmq", ack="first", faults=("kill", "disconnect")),
        Design("mongodb", guard="after", ledger="add", faults=("kill", "store-error")),
        Design("kafka", ack="first", faults=("kill", "store-error")),
    ],
    ids=lambda design: design.store,
)
@pytest.mark.slow
def test_each_trial_has_the_verdict_that_the_model_gives(design):
    comparison = examine(design, ["default"])
    assert (comparison.disagreements, comparison.doubts) == ([], [])
    assert comparison.counts["default"]["fail"] and comparison.counts["default"]["pass"]


@pytest.mark.slow
def test_a_frozen_worker_keeps_the_message_that_it_fetched():
    """A second worker that got it would read the zeroed balance, and be first to charge."""
    design = Design("rabbitmq", key="job", payload="zero-first", faults=("freeze",))
    comparison = examine(design, ["default"])
    assert (comparison.disagreements, comparison.doubts) == ([], [])
    assert comparison.counts["default"]["pass"]


@pytest.mark.slow
def test_a_standard_queue_delivers_twice_to_a_worker_that_starts_warm(tmp_path):
    tables = '[service.sqs.settings]\nqueues = "orders"'
    path = shop(tmp_path, "sqs", "", tables, {"QUEUE": "orders"})
    report = sweep(path, "deliver-twice", points=("sqs Delete*",))
    assert found(report) == {"duplicate-effect": ["deliver-twice after sqs DeleteMessage orders"]}
    assert report.start == "warm"


@pytest.mark.slow
def test_a_fifo_queue_at_a_written_in_address_repeats_only_after_its_timeout(tmp_path):
    host = "sqs.eu-west-1.amazonaws.com"
    tables = f"""[service.sqs]
        address = "{host}:443"
        settings."orders.fifo" = {{ ContentBasedDeduplication = true, VisibilityTimeout = 900 }}"""
    env = {"QUEUE": f"https://{host}/1/orders.fifo", "AWS_ENDPOINT_URL_SQS": f"https://{host}"}
    path = shop(tmp_path, "sqs", "", tables, env)
    report = sweep(path, "kill", "deliver-twice", points=(CHARGE, "sqs Receive*"))
    assert found(report) == {"duplicate-effect": [f"kill after {CHARGE}"]}
    assert {trial.faults[0].fault for trial in report.trials} == {"kill"}
    assert 900 <= calls(report, f"kill after {CHARGE}")[-1] < 960


def calls(report, name):
    [trial] = (trial for trial in report.trials if trial.id == name)
    return [call.at for call in read_history(Path(trial.saved) / "history.jsonl").each(Call)]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_a_ttl_and_the_consumer_timeout_run_on_virtual_time(tmp_path, kind):
    report = sweep(shop(tmp_path, "amqp", f"{kind} delayed"), "http-500")
    assert found(report)["duplicate-effect"] == [f"http-500 after {CHARGE}"]
    first, second, *_ = calls(report, f"http-500 before {CHARGE}")
    assert 600 <= first < 660
    assert 1800 <= second - first < 2200
    assert all("late-timers" in trial.shortcuts for trial in report.trials)


@pytest.mark.slow
def test_a_worker_that_blocks_its_heartbeats_loses_its_message_to_another(tmp_path):
    report = sweep(shop(tmp_path, "amqp", "blocks", workers=2), "http-429")
    first, second, *_ = calls(report, f"http-429 before {CHARGE}")
    assert 120 <= second - first < 300


@pytest.mark.slow
@pytest.mark.parametrize(("traits", "lost"), [("transient", True), ("", False)])
def test_a_restart_loses_a_transient_message(tmp_path, traits, lost):
    report = sweep(shop(tmp_path, "amqp", traits), "restart", points=("*deliver*",))
    checks = found(report)
    # The first worker never sees the delivery, and exits as its connection closes.
    assert checks.keys() - {"worker-exit"} == ({"lost-effect"} if lost else set())


RETRY = {
    "x-message-ttl": 3_000_000,
    "x-dead-letter-exchange": "",
    "x-dead-letter-routing-key": "jobs",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("aside", "lost"),
    [
        ({"x-expires": 600_000}, True),
        (RETRY | {"x-expires": 2_999_500}, True),
        (RETRY | {"x-expires": 3_000_500}, False),
    ],
    ids=["parked", "retried too late", "retried in time"],
)
def test_a_queue_that_expires_takes_its_job_with_it(tmp_path, aside, lost):
    env, escalated = {"ASIDE": json.dumps(aside)}, {"rabbitmq": "aside {job}"}
    path = shop(
        tmp_path, "amqp", env=env, escalated=None if "x-message-ttl" in aside else escalated
    )
    assert found(sweep(path, "http-429")).keys() == ({"lost-effect"} if lost else set())


RECEIPTS = ROOT / "scenarios/stores/kafka-transactions/shop.py"


@pytest.mark.slow
@pytest.mark.parametrize("delivery", ["exactly-once", "at-least-once"])
def test_a_record_on_a_topic_that_a_route_names_is_an_effect(tmp_path, delivery):
    app = [sys.executable, str(RECEIPTS)]
    tables = f'[route."kafka receipts"]\ndelivery = "{delivery}"'
    keys = {"worker": [*app, "plain"], "enqueue": [*app, "{job}"], "services": ["kafka"]}
    path = write(tmp_path, "", tables, declared=False, **keys)
    report = sweep(path, "kill", "restart", points=("kafka Produce receipts",))
    repeats = {"duplicate-effect": ["kill after kafka Produce receipts"]}
    assert report.cases[0].effects == {"KAFKA receipts": 1}
    assert found(report) == (repeats if delivery == "exactly-once" else {})


@pytest.mark.slow
def test_a_job_outlives_a_crash_of_mongodb(tmp_path):
    path = write_target(Design("mongodb", key="job", faults=("restart",)), tmp_path)
    report = sweep(path, "restart", points=("mongodb update jobs",))
    assert (found(report), len(report.trials)) == ({}, 2)


@pytest.mark.slow
def test_a_group_that_starts_at_the_latest_offset_has_been_there_before_the_job(tmp_path):
    latest = RECEIPTS.read_text().replace('"auto.offset.reset": "earliest", ', "")
    assert "earliest" not in latest
    (tmp_path / "shop.py").write_text(latest)
    app = [sys.executable, "shop.py"]
    keys = {"worker": [*app, "plain"], "enqueue": [*app, "{job}"], "services": ["kafka"]}
    path = write(tmp_path, "", '[route."kafka receipts"]', declared=False, **keys)
    report = sweep(path, "kill", lanes=2)
    repeats = ["kill after kafka Produce receipts", "kill before kafka OffsetCommit orders"]
    assert found(report) == {"duplicate-effect": repeats}
