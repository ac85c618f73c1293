"""The stores beside Postgres and Redis, on the docker backend. `make slow` runs these."""

import pytest

from tests.oracle.design import Design
from tests.oracle.sweeps import write_target
from tests.sweep.test_stores import shop
from tests.targets import CHARGE, found, sweep

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("store", ["mysql", "rabbitmq", "sqs", "kafka", "mongodb"])
def test_a_repeat_is_found_on_the_virtual_clock(native, tmp_path, store):
    if store == "sqs":
        path = shop(tmp_path, store, "", '[service.sqs.settings]\nqueues = "q"', {"QUEUE": "q"})
    else:
        path = write_target(Design(store), tmp_path)
    report = sweep(path, "kill", points=(CHARGE,), backend="docker")
    assert found(report) == {"duplicate-effect": [f"kill after {CHARGE}"]}
    assert (report.backend, report.clock) == ("docker", "virtual")
