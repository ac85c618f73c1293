"""Jobs that are wrong at Stripe are wrong at the preset."""

import pytest

from tests.targets import APPS, STATE, TINY, found, sweep, write

pytestmark = pytest.mark.skipif("sys.platform != 'linux'", reason="the virtual clock")
INTENTS = "POST https://api.stripe.com/v1/payment_intents"
# The worker calls PROVIDER_URL, so its points have no host.
CREATE = "provider POST /v1/payment_intents"
WORKER = f"""
import os, sys
sys.path.insert(0, {str(APPS)!r})
import tiny
from tiny import call
PAYMENT = dict(amount=100, currency="eur", confirm=True, payment_method="pm_card_visa")

def searches(job, attempt):
    if not call("GET", f"/v1/payment_intents/search?query=metadata['order']:'{{job}}'")["data"]:
        call("POST", "/v1/payment_intents", **PAYMENT, metadata={{"order": job}})
    return "paid"

def transfers(job, attempt):
    call("POST", "/v1/transfers", f"transfer-{{job}}", amount=100, destination=job)
    return "paid"

def cancels(job, attempt):
    made = call("POST", "/v1/payment_intents", f"hold-{{job}}", **PAYMENT, capture_method="manual")
    try:
        call("POST", "/shipments", f"ship-{{job}}", order=job)
        return "paid"
    except tiny.Refused:
        call("POST", f"/v1/payment_intents/{{made['id']}}/cancel", f"cancel-{{job}}")
        return "cancelled"

tiny.perform = globals()[os.environ["JOB"]]
tiny.work()
"""


def target(folder, job, tables="", **env):
    tables = f"{STATE}[provider.stripe]\n{tables}"
    return write(
        folder,
        "",
        tables,
        {"JOB": job, **env},
        declared=False,
        worker=[*TINY[:-1], "-B", "-c", WORKER],
    )


@pytest.mark.parametrize(("lease", "twice"), [("10", True), ("120", False)])
def test_a_search_before_the_charge_helps_only_once_the_index_has_caught_up(tmp_path, lease, twice):
    path = target(tmp_path, "searches", LEASE=lease)
    report = sweep(path, "kill", points=(CREATE,))
    assert found(report) == ({"duplicate-effect": [f"kill after {CREATE}"]} if twice else {})


def test_a_500_is_replayed_on_an_endpoint_that_the_preset_does_not_know(tmp_path):
    route = '[route."POST https://api.stripe.com/v1/transfers"]'
    report = sweep(target(tmp_path, "transfers", route), "http-500")
    assert "http-500 before provider POST /v1/transfers" in (found(report)["lost-effect"])


def test_a_cancel_undoes_a_hold(tmp_path):
    case = '[case.sold-out]\nrefuse = { "POST /shipments" = 422 }'
    report = sweep(target(tmp_path, "cancels", case), "kill", cases=("sold-out",))
    assert found(report) == {}
    assert report.cases[0].effects == {INTENTS: 1, f"{INTENTS}/{{id}}/cancel": 1}
